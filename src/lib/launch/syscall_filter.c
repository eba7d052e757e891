#include "lib/launch/syscall_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/base/sanitizer.h"

#ifndef __x86_64__
#error "The filters know the system calls of x86-64 only."
#endif

#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define LOAD_CALL LOAD(offsetof(struct seccomp_data, nr))
#define MASK(bits) ((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits))
#define IF_EQUAL(value, skip_if_so, skip_if_not)                                                   \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip_if_so, skip_if_not))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))

/* BPF loads 32 bits at a time, and it takes three instructions to test each half of an argument. */
#define HALF_TEST_LENGTH 3
#define LONGEST_RULE (3 + SYSCALL_CONDITION_LIMIT * 2 * HALF_TEST_LENGTH)
#define ARGUMENT_COUNT 6

/* clang-format off */
static const struct syscall_rule sanitizer_rules[] = {
    ALLOW_MEMORY, ALLOW_THREADS, ALLOW_CLOCKS, ALLOW_EXIT,
    ALLOW(nanosleep), ALLOW(sched_getaffinity), ALLOW(sigaltstack), ALLOW_IF(write, ARG_IS(0, 2)),
    ALLOW_IF(prlimit64, ARG_IS(0, 0), ARG_IS_NULL(2)),
    /* The leak check stops the threads by tracing them from a process that shares their memory. */
    ALLOW_IF(clone, ARG_HAS(0, CLONE_VM | CLONE_UNTRACED)), ALLOW(ptrace), ALLOW(wait4),
    ALLOW(getppid), ALLOW_IF(prctl, ARG_IS(0, PR_GET_DUMPABLE)),
    ALLOW_IF(prctl, ARG_IS(0, PR_SET_DUMPABLE)), ALLOW_IF(prctl, ARG_IS(0, PR_SET_PTRACER)),
    ALLOW_IF(prctl, ARG_IS(0, PR_SET_PDEATHSIG)),
};
/* clang-format on */

static void emit(struct syscall_program *program, struct sock_filter instruction)
{
    program->code[program->length++] = instruction;
}

static uint32_t half_of(uint64_t value, unsigned half)
{
    return (uint32_t)(value >> (32 * half));
}

/* Expects the call's number in the accumulator, and leaves it there for the next rule. */
static void emit_rule(struct syscall_program *program, const struct syscall_rule *rule)
{
    size_t start = program->length;

    emit(program, IF_EQUAL(rule->call, 0, 0));
    for (size_t i = 0; i < SYSCALL_CONDITION_LIMIT; i++) {
        const struct syscall_condition *condition = &rule->conditions[i];

        for (unsigned half = 0; half < 2; half++) {
            if (!half_of(condition->mask, half))
                continue;
            emit(program, LOAD(offsetof(struct seccomp_data, args) +
                               sizeof(uint64_t) * condition->argument + sizeof(uint32_t) * half));
            emit(program, MASK(half_of(condition->mask, half)));
            emit(program, IF_EQUAL(half_of(condition->value, half), 0, 0));
        }
    }
    size_t verdict = program->length;
    emit(program, RETURN(rule->refusal ? SECCOMP_RET_ERRNO | rule->refusal : SECCOMP_RET_ALLOW));
    if (verdict > start + 1)
        emit(program, LOAD_CALL);

    /* A condition that fails jumps just past the verdict, and another call past the whole rule. */
    for (size_t test = start + HALF_TEST_LENGTH; test < verdict; test += HALF_TEST_LENGTH)
        program->code[test].jf = verdict - test;
    program->code[start].jf = program->length - start - 1;
}

static bool is_sound(const struct syscall_rule *rule)
{
    for (size_t i = 0; i < SYSCALL_CONDITION_LIMIT; i++) {
        const struct syscall_condition *condition = &rule->conditions[i];

        if (condition->argument >= ARGUMENT_COUNT || (condition->value & ~condition->mask))
            return false;
    }
    return true;
}

static int emit_rules(struct syscall_program *program, struct syscall_filter filter,
                      struct error *err)
{
    for (size_t i = 0; i < filter.count; i++) {
        if (!is_sound(&filter.rules[i]))
            return error_say(err, EINVAL, "rule %zu of a seccomp filter can never match", i + 1);
        if (program->length + LONGEST_RULE >= BPF_MAXINSNS)
            return error_say(err, E2BIG, "a seccomp filter has too many rules");
        emit_rule(program, &filter.rules[i]);
    }
    return 0;
}

/* Calls of the 32-bit ABI have other numbers, so they end the process. Those of the x32 ABI have a
 * high bit set in their numbers, and match no rule. */
static int compile(struct syscall_filter filter, struct syscall_filter extra,
                   struct syscall_program *program, struct error *err)
{
    program->length = 0;
    emit(program, LOAD(offsetof(struct seccomp_data, arch)));
    emit(program, IF_EQUAL(AUDIT_ARCH_X86_64, 1, 0));
    emit(program, RETURN(SECCOMP_RET_KILL_PROCESS));
    emit(program, LOAD_CALL);
    if (emit_rules(program, filter, err) < 0 || emit_rules(program, extra, err) < 0)
        return error_pass(err);
    emit(program, RETURN(filter.others == OTHERS_KILL ? SECCOMP_RET_KILL_PROCESS
                                                      : SECCOMP_RET_ERRNO | filter.others));
    return 0;
}

int syscall_filter_compile(struct syscall_filter filter, struct syscall_program *ret,
                           struct error *err)
{
    return compile(filter, (struct syscall_filter){0}, ret, err);
}

int syscall_filter_install(struct syscall_filter filter, struct error *err)
{
    struct syscall_filter extra = {sanitizer_rules, WITH_SANITIZER ? COUNT_OF(sanitizer_rules) : 0};
    struct syscall_program program;

    if (WITH_SANITIZER && filter.others == OTHERS_KILL)
        filter.others = EPERM;
    if (compile(filter, extra, &program, err) < 0)
        return error_pass(err);

    struct sock_fprog code = {program.length, program.code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, &code) < 0)
        return error_set(err, errno, "install a seccomp filter");
    return 0;
}
