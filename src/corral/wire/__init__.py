"""What a client and a server both know: reply types, stream frames and the layout of the home folder."""
