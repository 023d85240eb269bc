/* The commands of `kordon`. argv[0] is the command's name, and the result is the exit status. */
#pragma once

int audit_command(int argc, char **argv);
int do_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int install_command(int argc, char **argv);
int uninstall_command(int argc, char **argv);
