/* `kordon debug`: what a running sandbox is doing, seen from outside. */
#pragma once

int debug_command(int argc, char **argv);
