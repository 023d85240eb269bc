/* The commands that show a sandbox's changes and bring them to the host. argv[0] is the command's name. */
#pragma once

int diff_command(int argc, char **argv);
int apply_command(int argc, char **argv);
int cp_command(int argc, char **argv);
