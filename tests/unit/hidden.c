/* Hidden paths. The trees are mounted at /project. */
#include <stdio.h>
#include <unistd.h>

#include "fs/host/hidden.h"
#include "tests/unit/trees.h"

static void mount_with_secrets(enum tree_kind kind)
{
	MUST(hidden_add(".env", true));
	MUST(hidden_add(".config/cloud", true));
	MUST(hidden_add("/project/a/b/key", true));
	MUST(hidden_add("/project/public", false));
	host_tree_make(".env", ".config/", ".config/cloud/", ".config/cloud/token", ".config/editor", "a/", "a/b/",
		       "a/b/key", "app/", "app/.env", "plain/", "public/", NULL);
	guest_mount(kind);
}

static void check_absent(void)
{
	ck_assert_str_eq(guest_names("/"), ".config a app plain public");
	ck_assert_str_eq(guest_names(".config"), "editor");
	ck_assert(!guest_inode(".env") && !guest_inode(".config/cloud/token") && !guest_inode("a/b/key"));
	ck_assert_int_eq(vfs_unlink(guest, NULL, "app/.env"), -ENOENT);
	const char *first = NULL;
	ck_assert_ptr_null(guest_inode("plain/.env"));
	ck_assert_uint_eq(hidden_refusals(&first), 4);
	ck_assert_str_eq(first, "/project/.env");
}

UNIT_TEST(hidden_entries_are_absent_from_an_overlay)
{
	mount_with_secrets(TREE_OVERLAY);
	check_absent();
}

UNIT_TEST(hidden_entries_are_absent_from_a_shared_tree)
{
	mount_with_secrets(TREE_SHARED);
	check_absent();
}

UNIT_TEST(wildcards_stay_within_a_name)
{
	ck_assert(hidden_add("*.pem", true) == 0 && hidden_add("id_?sa*", true) == 0 && hidden_add("d*/x", true) == 0);
	host_tree_make("a.pem", ".pem", "a.pem.txt", "id_rsa", "id_\xc3\xa9sa2", "id_sa", "x", "d/", "d/x", "d/e/",
		       "d/e/x", NULL);
	guest_mount(TREE_OVERLAY);
	ck_assert_str_eq(guest_names("/"), "a.pem.txt d id_sa x");
	ck_assert_str_eq(guest_names("d"), "e");
	ck_assert_str_eq(guest_names("d/e"), "x");
}

UNIT_TEST(the_last_of_many_rules_decides_and_can_reach_into_a_hidden_folder)
{
	MUST(hidden_add("first", false));
	for (int i = 0; i < 200; i++)
		MUST(hidden_add(i % 2 ? ".ssh" : "*t", true));
	ck_assert(hidden_add("last", false) == 0 && hidden_add("/project/.ssh/config", false) == 0);
	host_tree_make("first", "last", ".ssh/", ".ssh/config", ".ssh/key", ".ssh/d/", NULL);
	guest_mount(TREE_OVERLAY);
	ck_assert_str_eq(guest_names("/"), ".ssh last");
	ck_assert_str_eq(guest_names(".ssh"), "config");
}

UNIT_TEST(a_tree_on_a_hidden_path_shows_what_other_rules_allow)
{
	ck_assert(hidden_add("key", true) == 0 && hidden_add("/project", true) == 0);
	host_tree_make("file", "key", NULL);
	guest_mount(TREE_OVERLAY);
	ck_assert_str_eq(guest_names("/"), "file");
}

UNIT_TEST(patterns_without_a_clear_meaning_are_refused)
{
	ck_assert_int_eq(hidden_add("", true), -EINVAL);
	ck_assert_int_eq(hidden_add("/./", true), -EINVAL);
	ck_assert_int_eq(hidden_add("a/../b", true), -EINVAL);
}

UNIT_TEST(renames_in_an_overlay_uncover_nothing_and_hidden_names_are_free)
{
	mount_with_secrets(TREE_OVERLAY);
	ck_assert(guest_rename(".config", "moved", 0) == 0 && guest_rename("app", "public/app", 0) == 0);
	ck_assert(!guest_inode("moved/cloud") && !guest_inode("public/app/.env"));
	MUST(guest_put(".env", "mine"));
	ck_assert_str_eq(guest_text(".env"), "mine");
	ck_assert_str_eq(guest_names("/"), ".env a moved plain public");
	MUST(vfs_unlink(guest, NULL, ".env"));
	ck_assert_ptr_null(guest_inode(".env"));
}

UNIT_TEST(a_shared_folder_cannot_move_to_where_other_things_are_hidden)
{
	mount_with_secrets(TREE_SHARED);
	ck_assert_int_eq(guest_rename(".config", "moved", 0), -EXDEV);
	ck_assert_int_eq(guest_rename("a", "moved", 0), -EXDEV);
	ck_assert_int_eq(guest_rename("app", "public/app", 0), -EXDEV);
	ck_assert_int_eq(guest_rename("plain", "a/b", RENAME_EXCHANGE), -EXDEV);
	MUST(guest_mkdir("plain/cloud"));
	ck_assert_int_eq(guest_rename("plain", "app/.config", 0), -EXDEV);
}

UNIT_TEST(a_shared_folder_moves_freely_where_that_hides_and_uncovers_nothing)
{
	mount_with_secrets(TREE_SHARED);
	MUST(guest_rename("app", "moved", 0));
	ck_assert_ptr_null(guest_inode("moved/.env"));
	MUST(guest_rename("moved", "plain/.config", 0));
	ck_assert_int_eq(guest_mkdir("plain/.config/cloud"), -EACCES);
	MUST(unlink("a/b/key"));
	MUST(guest_rename("a", "c", 0));
	MUST(guest_put("c/b/key", "mine"));
}

UNIT_TEST(a_hidden_file_of_a_shared_tree_cannot_be_replaced_or_removed)
{
	mount_with_secrets(TREE_SHARED);
	ck_assert_int_eq(guest_put("app/.env", "mine"), -EACCES);
	ck_assert_int_eq(guest_rename(".config/editor", "app/.env", 0), -EACCES);
	ck_assert_int_eq(guest_mkdir("plain/.env"), -EACCES);
	ck_assert_int_eq(vfs_rmdir(guest, NULL, "app"), -ENOTEMPTY);
	ck_assert_int_eq(guest_rename("plain", "app", 0), -ENOTEMPTY);
	ck_assert_str_eq(host_text("app/.env"), "app/.env");
}

UNIT_TEST(other_spellings_are_suspect_but_found_where_they_are_files_of_their_own)
{
	mount_with_secrets(TREE_SHARED);
	ck_assert(hidden_may_alias(".ENV") && hidden_may_alias(".Config") && hidden_may_alias("ENV~1"));
	ck_assert(hidden_may_alias(".env.") && hidden_may_alias("\xe2\x84\xaa"
								"ey"));
	ck_assert(!hidden_may_alias("Makefile") && !hidden_may_alias(".config"));
	MUST(guest_put(".ENV", "mine"));
	ck_assert_str_eq(guest_text(".ENV"), "mine");
}
