#include "server/api/native/replies.h"

#include "server/api/native/views.h"

int reply_ok(struct api_request *request)
{
    return reply_message(request, 200, ok_view_message(&(struct ok_view){true}));
}

int reply_handle(struct api_request *request, const struct operation_record *operation)
{
    struct operation_handle handle = view_handle(operation, &request->arena);

    return reply_message(request, 202, operation_handle_message(&handle));
}

int reply_operation(struct api_request *request, int status,
                    const struct operation_record *operation)
{
    struct operation_view view = view_operation(operation, &request->arena);

    return reply_message(request, status, operation_view_message(&view));
}
