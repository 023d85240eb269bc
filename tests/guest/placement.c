/* Where new mappings go. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/guest/test.h"

#define PAGE ((size_t)4096)
#define PLACES 1000
#define ROUNDS 3
#define MOST_PAGES 40

static struct place {
	unsigned *words;
	size_t length;
} places[PLACES];

static unsigned *last_word(const struct place *place)
{
	return place->words + place->length / sizeof(*place->words) - 1;
}

TEST(many_mappings_of_mixed_sizes_stay_apart_and_use_freed_addresses_again)
{
	unsigned seed = 1;
	uintptr_t lowest = UINTPTR_MAX, highest = 0;
	for (unsigned step = 0; step < ROUNDS * PLACES; step++) {
		unsigned index = step < PLACES ? step : (unsigned)rand_r(&seed) % PLACES;
		struct place *place = &places[index];
		if (place->words) {
			CHECK(*place->words == index && *last_word(place) == index);
			OK(munmap(place->words, place->length));
		}
		place->length = (1 + (size_t)rand_r(&seed) % MOST_PAGES) * PAGE;
		/* Neighbours that differ in what they allow do not merge. */
		place->words = mmap(NULL, place->length, PROT_READ | PROT_WRITE | (index % 2 ? PROT_EXEC : 0),
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(place->words != MAP_FAILED && !*place->words && !*last_word(place));
		*place->words = *last_word(place) = index;
		lowest = (uintptr_t)place->words < lowest ? (uintptr_t)place->words : lowest;
		highest = (uintptr_t)place->words > highest ? (uintptr_t)place->words : highest;
	}
	CHECK(highest - lowest < PAGE * PLACES * MOST_PAGES);
}
