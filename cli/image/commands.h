/* The commands of the image store, as in cli/commands.h. */
#pragma once

int images_command(int argc, char **argv);
int pull_command(int argc, char **argv);
