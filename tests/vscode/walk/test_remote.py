"""What Remote-SSH does with the extension's entry, which itself runs only in desktop VS Code.

On one connection of `ssh -T -D`, a script starts VS Code's server in the task, and a window works with it by SOCKS.
"""

import re
import shlex
import subprocess
from contextlib import closing

import psutil
from playwright.sync_api import expect

from tests.harness import alive, free_port, need, until
from tests.vscode.editor import LAB, PASSWORD, Editor, server_command


def test_a_window_edits_a_held_jobs_folder_over_ssh(make_site, make_editor, browser, tmp_path):
    need("ssh")
    ada, editor = make_site(LAB).person("ada", password=PASSWORD), make_editor({"laptop.py": ""})
    editor.add_cluster(ada.env["CORRAL_URL"], "ada", PASSWORD)
    expect(editor.row("Jobs", "No jobs")).to_be_visible()
    with closing(Editor(browser, tmp_path / "node", {"train.py": "print({}['lable'])\n"})) as remote:
        job = ada.out("submit", "--debug", "--name", "held", "--", "python3", "train.py", cwd=remote.folder).strip()
        expect(row := editor.row("Jobs", f"{job} held")).to_contain_text("debugging")
        editor.notice("KeyError")
        editor.clear_notices()
        editor.menu(row, "Open with Remote-SSH")
        editor.confirm("Add a line", "Add Line")
        host = re.search(r"ssh (corral\.[\w.-]+)", editor.notice("ssh corral.").inner_text())[1]

        port, socks, told = free_port(), free_port(), tmp_path / "ssh.log"
        words = ["ssh", "-F", editor.home / ".ssh/config", "-v", "-E", told, "-T", "-D", str(socks), host, "bash"]
        start = ["env", *(f"{name}={value}" for name, value in remote.env.items()), *server_command(port)]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ssh:
            try:
                print(f"{shlex.join(start)} >/dev/null 2>&1 </dev/null & echo $!", file=ssh.stdin, flush=True)
                server = psutil.Process(int(ssh.stdout.readline()))
                remote.visit(port, proxy={"server": f"socks5://127.0.0.1:{socks}", "bypass": "<-loopback>"})
                remote.row("Explorer", "train.py").click()
                remote.shows("train.py")
                remote.write("import os; print('mended in job', os.environ['CORRAL_JOB_ID'])")
                remote.command("File: Save All Files")
                until(lambda: "mended" in (remote.folder / "train.py").read_text())
                remote.command("Terminal: Create New Terminal")
                expect(remote.terminal).to_contain_text(re.compile(r"[$#]\s*$"))
                remote.page.keyboard.type("python3 train.py\n")
                expect(remote.terminal).to_contain_text(f"mended in job {job}")
                assert told.read_text().count("dynamic-tcpip") > 2  # the task shares this machine's ports

                left = [server, *server.children(recursive=True)]
                ada.out("stop", job)
                ssh.wait(60)
                until(lambda: not any(alive(one.pid) for one in left))
            finally:
                ssh.kill()
