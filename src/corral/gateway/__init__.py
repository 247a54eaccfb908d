"""The SSH gateway: an SSH server that speaks inside a stream, so that a task needs no sshd."""
