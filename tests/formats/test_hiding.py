import pytest

from corral.formats import read_jobs
from corral.formats.hiding import declared_secrets, hide_secrets

NATIVE = """\
# the old key was SEKRET-one
name: resnet
image: registry.test/lab/train
registry_login: {username: ada, password: "SEKRET\\x2dtwo"}
git: https://ada:SEKRET%40three@git.test/lab/train.git
notify: [ada@lab.test, "slack://SEKRET/four/C"]
secrets:
  one: &key SEKRET-one
  pem: |
    SEKRET-five
    SEKRET-six
  short: 'S3K'
env:
  COPY: *key
  FOLDED: "SEKRET-\\
    one"
  HF_TOKEN: hf_SEKRET
  WANDB_API_KEY: ${{ secrets.one }}
  MAX_TOKENS: 1000000
run: |
  export DB_PASSWORD='SEKRET seven' OTHER_TOKEN=$HF_TOKEN
  pip install git+https://SEKRETeight@git.test/lab/tools
  curl -H "Authorization: Bearer SEKRET.nine" "https://data.test/set?access_token=SEKRET10&part=2"
  python train.py --api-key SEKRET11 --epochs 3 --hub-token \\
    SEKRET12
"""
OPENPAI = """\
protocolVersion: 2
name: resnet
type: job
parameters: {login: S3K}
secrets: {deep: {list: [SEKRET-one]}, KEY=SEKRET2}
prerequisites:
  - {name: a, type: dockerimage, uri: train, auth: {username: ada, password: <% $parameters.login %>}}
  - {name: b, type: dockerimage, uri: train, auth: {username: ada, password: SEKRET}}
taskRoles:
  main:
    dockerImage: a
    resourcePerInstance: {cpu: 1, memoryMB: 512, gpu: 0}
    commands: ["train <% $secrets.deep.list[0] %>"]
"""
V1 = """{"jobName": "resnet", "image": "train", // a comment
\t"jobEnvs": {"AWS_SECRET_ACCESS_KEY": "SEKRET\\/one", "EPOCHS": 3},
\t"taskRoles": [{"name": "main", "command": "TOKEN=\\"SEKRET2\\" train"}]}
"""
MANIFEST = """\
apiVersion: v1
kind: Pod
metadata: {name: resnet}
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: train
      command: [train, --api-key, SEKRET2, --use-token, --epochs, "1000000"]
      args:
        - --hub-token
        - "SEKRET3"
      env: [{name: GIT_PASSWORD, value: SEKRET}, {name: EPOCHS, value: "3"}]
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: S3K}}
"""
LSF = """\
#!/bin/bash
#BSUB -J resnet
#BSUB -env "all, HF_TOKEN=SEKRET1, EPOCHS=3"
git clone https://oauth2:SEKRET2@git.test/lab/train && train
"""


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (NATIVE, ["ada@lab.test", "@git.test/lab/train.git", "${{ secrets.one }}", "1000000", "=$HF_TOKEN", "&part=2"]),
        (OPENPAI, ["<% $parameters.login %>", "<% $secrets.deep.list[0] %>", "username: ada"]),
        (V1, ["// a comment", '"EPOCHS": 3']),
        (MANIFEST, ['value: "3"', "GIT_PASSWORD", '--use-token, --epochs, "1000000"']),
        (LSF, ["EPOCHS=3", "&& train"]),
    ],
    ids=["native", "openpai", "v1", "manifest", "lsf"],
)
def test_secrets_are_hidden_and_the_file_stays_one_that_can_be_edited_and_restored(text, kept):
    reading = read_jobs(text)
    hidden = hide_secrets(text, declared_secrets(reading.jobs[0]))
    assert "SEKRET" not in hidden.text
    assert "S3K" not in hidden.text
    assert [part for part in kept if part not in hidden.text] == []
    assert (read_jobs(hidden.text).format, read_jobs(hidden.text).errors) == (reading.format, ())
    assert hidden.restored(hidden.text.replace("resnet", "vgg")) == text.replace("resnet", "vgg")


def test_a_file_without_secrets_is_unchanged():
    text = "git: ssh://git@git.test:2222/lab/train\nrun: train --use-token --max-tokens 4096 --token-file a/b\n"
    assert hide_secrets(text).text == text


def test_a_mark_that_the_file_has_already_is_not_used_again():
    hidden = hide_secrets(text := "run: echo __hidden_1__\nsecrets: {a: b}\n")
    assert (hidden.originals, hidden.restored(hidden.text)) == ({"__hidden_2__": "b"}, text)
