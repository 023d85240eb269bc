/* `kordon syscalls [--json] [NAME...]`: how far each system call is supported. */
#pragma once

/* argv[0] is the command's name. Returns the exit status. */
int syscalls_command(int argc, char **argv);
