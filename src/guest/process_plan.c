#include "guest/process_plan.h"

#include <unistd.h>

#include "guest/identity.h"
#include "guest/workspace.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void texts_add(struct texts *texts, char *owned)
{
    texts->items = alloc_resize(texts->items, texts->count + 2, sizeof(char *));
    texts->items[texts->count++] = owned;
    texts->items[texts->count] = NULL;
}

static void texts_free(struct texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->items[i]);
    free(texts->items);
}

static char **find_variable(const struct texts *env, const char *setting)
{
    size_t length = strcspn(setting, "=") + 1;

    for (size_t i = 0; i < env->count; i++) {
        if (strncmp(env->items[i], setting, length) == 0)
            return &env->items[i];
    }
    return NULL;
}

static void set_variable(struct texts *env, char *owned)
{
    char **old = find_variable(env, owned);

    if (!old) {
        texts_add(env, owned);
        return;
    }
    free(*old);
    *old = owned;
}

static void plan_env(struct bytes request, struct plan *plan)
{
    auto_free char **shared = identity_env();
    struct bytes setting;

    texts_add(&plan->env, text_copy("PATH=" DEFAULT_PATH));
    texts_add(&plan->env, text_format("HOME=%s", plan->account.home));
    texts_add(&plan->env, text_format("USER=%s", plan->account.name));
    texts_add(&plan->env, text_format("LOGNAME=%s", plan->account.name));
    if (fields_integer(request, PROCESS_TERMINAL, 0))
        texts_add(&plan->env, text_copy("TERM=xterm-256color"));
    for (char **at = shared; *at; at++)
        set_variable(&plan->env, text_copy(*at));
    while (fields_next(&request, PROCESS_ENV, &setting))
        set_variable(&plan->env, bytes_to_text(setting));
}

static void plan_programs(struct plan *plan)
{
    const char *name = plan->argv.items[0];
    const char *path = *find_variable(&plan->env, "PATH=") + strlen("PATH=");

    if (!*name || strchr(name, '/')) {
        texts_add(&plan->programs, text_copy(name));
        return;
    }
    do {
        int length = (int)strcspn(path, ":");
        texts_add(&plan->programs, text_format("%.*s%s%s", length, path, length ? "/" : "", name));
        path += length;
    } while (*path++);
}

/* Accounts such as nobody have no home, and still get to run commands. */
static char *home_folder(const struct account *account)
{
    return text_copy(access(account->home, F_OK) == 0 ? account->home : "/");
}

static char *default_folder(const struct account *account)
{
    char *workdir = workspace_exists() ? text_copy(WORKSPACE_PATH) : identity_workdir();

    return workdir ? workdir : home_folder(account);
}

static char *plan_folder(struct bytes request, const struct account *account)
{
    auto_free char *wanted = fields_text(request, PROCESS_CWD);

    if (wanted && *wanted == '/')
        return take_pointer(wanted);
    if (text_equal(wanted, "~"))
        return home_folder(account);

    auto_free char *base = default_folder(account);
    if (!wanted || !*wanted)
        return take_pointer(base);
    return text_format("%s/%s", text_equal(base, "/") ? "" : base, wanted);
}

int plan_make(struct bytes request, struct plan *plan, struct error *err)
{
    auto_free char *user = fields_text(request, PROCESS_USER);
    struct bytes rest = request, argument;

    while (fields_next(&rest, PROCESS_ARGUMENT, &argument))
        texts_add(&plan->argv, bytes_to_text(argument));
    if (!plan->argv.count)
        return error_refuse(err, EINVAL, REASON_BAD_COMMAND, "the command is empty");
    if (account_find(user, &plan->account, err) < 0)
        return error_pass(err);
    plan_env(request, plan);
    plan_programs(plan);
    plan->cwd = plan_folder(request, &plan->account);
    return 0;
}

void plan_free(struct plan *plan)
{
    account_free(&plan->account);
    texts_free(&plan->argv);
    texts_free(&plan->env);
    texts_free(&plan->programs);
    free(plan->cwd);
}
