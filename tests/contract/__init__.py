"""What every backend must do, through the installed command and the client. Jobs use only what busybox has."""
