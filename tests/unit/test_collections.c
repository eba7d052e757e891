#include "lib/base/hash_map.h"
#include "lib/base/key_lock.h"
#include "lib/base/text_list.h"
#include "unit.h"

static void a_list_that_borrows_its_items_is_copied_as_it_grows(void **state)
{
    auto_arena struct arena arena = {0};
    struct text_list borrowed = TEXT_LIST("a", "b"), grown = borrowed;

    for (int i = 0; i < 100; i++)
        text_list_add(&arena, &grown, arena_format(&arena, "%d", i));
    assert_int_equal(borrowed.count, 2);
    assert_int_equal(grown.count, 102);
    assert_string_equal(grown.items[1], "b");
    assert_string_equal(grown.items[101], "99");
    assert_false(text_list_has(borrowed, "99"));
}

static void a_text_map_keeps_the_place_of_each_key(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer shown = {0};
    struct text_map map = {0}, more = {0};

    text_map_set(&arena, &map, "b", "1");
    text_map_set(&arena, &map, "a", "3");
    text_map_set(&arena, &more, "c", "4");
    text_map_set(&arena, &more, "b", "5");
    text_map_merge(&arena, &map, more);
    FOR_EACH (pair, map)
        buffer_printf(&shown, "%s=%s ", pair->key, pair->value);
    assert_string_equal(buffer_text(&shown), "b=5 a=3 c=4 ");
    assert_null(text_map_get(map, "absent"));
}

static void a_hash_map_keeps_its_order_through_growth_and_removal(void **state)
{
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map map = {0};
    intptr_t next = 1;

    assert_null(hash_map_remove(&map, "0"));
    for (intptr_t i = 0; i < 1000; i++)
        assert_true(hash_map_set(&map, arena_format(&arena, "%d", (int)i), (void *)i));
    assert_false(hash_map_set(&map, "7", (void *)7));
    HASH_MAP_FOR_EACH (entry, &map) {
        if ((intptr_t)entry->value % 2 == 0)
            hash_map_remove(&map, entry->key);
    }
    assert_int_equal(map.count, 500);
    assert_false(hash_map_has(&map, "998"));
    HASH_MAP_FOR_EACH (entry, &map) {
        assert_int_equal((intptr_t)hash_map_get(&map, entry->key), next);
        next += 2;
    }
    assert_int_equal(next, 1001);
}

static void a_key_is_held_by_one_at_a_time(void **state)
{
    struct key_locks locks = KEY_LOCKS_INITIALIZER;
    struct key_lock first = key_lock_take(&locks, "a"), other = key_lock_try(&locks, "b");
    struct key_lock refused = key_lock_try(&locks, "a");

    assert_true(other.locks && !refused.locks);
    key_lock_release(&refused);
    assert_null(key_lock_try(&locks, "a").locks);
    key_lock_release(&first);
    first = key_lock_try(&locks, "a");
    assert_non_null(first.locks);
    key_lock_release(&first);
    key_lock_release(&other);
    assert_int_equal(locks.held.count, 0);
    key_locks_free(&locks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_that_borrows_its_items_is_copied_as_it_grows),
        cmocka_unit_test(a_text_map_keeps_the_place_of_each_key),
        cmocka_unit_test(a_hash_map_keeps_its_order_through_growth_and_removal),
        cmocka_unit_test(a_key_is_held_by_one_at_a_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
