#include "server/store/records.h"

void sandbox_record_free(struct sandbox_record *sandbox)
{
    arena_free(&sandbox->arena);
    *sandbox = (struct sandbox_record){0};
}

void sandbox_page_free(struct sandbox_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        sandbox_record_free(&page->items[i]);
    free(page->items);
    *page = (struct sandbox_page){0};
}

void snapshot_record_free(struct snapshot_record *snapshot)
{
    arena_free(&snapshot->arena);
    *snapshot = (struct snapshot_record){0};
}

void snapshot_page_free(struct snapshot_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        snapshot_record_free(&page->items[i]);
    free(page->items);
    *page = (struct snapshot_page){0};
}

void volume_record_free(struct volume_record *volume)
{
    arena_free(&volume->arena);
    *volume = (struct volume_record){0};
}

void volume_page_free(struct volume_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        volume_record_free(&page->items[i]);
    free(page->items);
    *page = (struct volume_page){0};
}

void session_record_free(struct session_record *session)
{
    arena_free(&session->arena);
    *session = (struct session_record){0};
}
