/* The sentry's page table: a tree of leaves that each cover what one of the host's tables does. */
#include "sentry/mm/internal.h"

/* The host's own table for the same addresses. */
#define HOST_TABLE_COST PAGE_BYTES
#define HOST_UPPER_LEVELS 2

struct leaf {
	struct tree_node node; /* keyed by its first address */
	pte_t ptes[LEAF_PAGES];
};

static struct leaf **recent(struct mm *mm, uint64_t addr)
{
	return &mm->recent_leaves[addr / LEAF_BYTES % ARRAY_SIZE(mm->recent_leaves)];
}

static struct leaf *leaf_from(const struct mm *mm, uint64_t addr)
{
	return tree_entry(tree_at_least(&mm->leaves, align_down(addr, LEAF_BYTES)), struct leaf, node);
}

pte_t *pte_find(struct mm *mm, uint64_t addr)
{
	uint64_t key = align_down(addr, LEAF_BYTES);
	struct leaf *leaf = *recent(mm, addr);
	if (!leaf || leaf->node.key != key) {
		leaf = leaf_from(mm, addr);
		if (!leaf || leaf->node.key != key)
			return NULL;
		*recent(mm, addr) = leaf;
	}
	return &leaf->ptes[(addr - key) >> PAGE_BITS];
}

pte_t pte_get(struct mm *mm, uint64_t addr)
{
	const pte_t *pte = pte_find(mm, addr);
	return pte ? *pte : 0;
}

/* For a leaf that is not in the tree: its own table, and each one above it that no other leaf needs. */
static uint64_t host_tables_cost(const struct mm *mm, uint64_t key)
{
	uint64_t tables = 1, reach = LEAF_BYTES;
	for (; tables <= HOST_UPPER_LEVELS; tables++) {
		reach *= LEAF_PAGES;
		const struct leaf *other = leaf_from(mm, align_down(key, reach));
		if (other && other->node.key < align_down(key, reach) + reach)
			break;
	}
	return tables * HOST_TABLE_COST;
}

int ptes_reserve(struct mm *mm, uint64_t start, uint64_t end)
{
	for (uint64_t key = align_down(start, LEAF_BYTES); key < end; key += LEAF_BYTES) {
		if (pte_find(mm, key))
			continue;
		struct leaf *leaf = kalloc(sizeof(*leaf));
		if (!leaf || !charge(host_tables_cost(mm, key))) {
			kfree(leaf);
			return -ENOMEM;
		}
		tree_insert(&mm->leaves, &leaf->node, key);
		mm->leaf_count++;
	}
	return 0;
}

bool ptes_next(struct mm *mm, struct pte_span *span, uint64_t end)
{
	uint64_t start = span->start + PAGES(span->count);
	struct leaf *leaf = start < end ? leaf_from(mm, start) : NULL;
	if (!leaf || leaf->node.key >= end)
		return false;
	span->start = max(start, leaf->node.key);
	span->count = (uint32_t)((min(end, leaf->node.key + LEAF_BYTES) - span->start) >> PAGE_BITS);
	span->ptes = &leaf->ptes[(span->start - leaf->node.key) >> PAGE_BITS];
	return true;
}

uint32_t pte_run(const pte_t *ptes, uint32_t most)
{
	pte_t step = (ptes[0] & PTE_FRAME) != 0;
	uint32_t count = 1;
	while (count < most && ptes[count] == ptes[0] + count * step)
		count++;
	return count;
}

void ptes_fill(struct mm *mm, pte_t *ptes, pte_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		ptes[i] = first + i;
	mm->frames += count;
	mm->peak_frames = max(mm->peak_frames, mm->frames);
}

void ptes_prune(struct mm *mm, uint64_t start, uint64_t end)
{
	for (struct leaf *leaf; (leaf = leaf_from(mm, start)) && leaf->node.key < end;) {
		start = leaf->node.key + LEAF_BYTES;
		if (leaf->ptes[0] || pte_run(leaf->ptes, LEAF_PAGES) < LEAF_PAGES)
			continue;
		/* The host frees its table only with the last mapping, so that one stays charged too. */
		if (!range_is_free(mm, leaf->node.key, start))
			continue;
		*recent(mm, leaf->node.key) = NULL;
		tree_remove(&mm->leaves, &leaf->node);
		mm->leaf_count--;
		uncharge(host_tables_cost(mm, leaf->node.key));
		kfree(leaf);
	}
}

uint64_t ptes_count_frames(struct mm *mm, uint64_t start, uint64_t end)
{
	uint64_t count = 0;
	for_each_pte_span(mm, span, start, end)
		for (uint32_t i = 0; i < span.count; i++)
			count += (span.ptes[i] & PTE_FRAME) != 0;
	return count;
}
