import asyncssh

from corral.gateway.sftp import TaskFiles


def test_no_operation_is_left_to_work_on_the_servers_own_files():
    inherited = {name for name in vars(asyncssh.SFTPServer) if name[0] != "_" and name not in vars(TaskFiles)}
    assert inherited == {"channel", "connection", "env", "logger", "convert_attrs", "format_longname"}
