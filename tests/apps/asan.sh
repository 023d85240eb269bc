#!/bin/bash
# AddressSanitizer passes a sound run, and reports a use after free and a leak.
. ./common.sh

cat >faulty.c <<'END'
#include <stdlib.h>
int main(int argc, char **argv)
{
	char *block;
	for (int i = 0; i < 10; i++) {
		block = calloc(1, 24);
		if (*argv[1] != 'l')
			free(block);
	}
	return *argv[1] == 'u' ? *block : 0;
}
END
gcc -g -fsanitize=address -o faulty faulty.c
./faulty sound
./faulty use 2>log || true
holds log 'heap-use-after-free' 'in main .*faulty.c:10'
./faulty leak 2>log || true
holds log 'Direct leak of [0-9]+ byte' 'in main .*faulty.c:6'
