#include "cli/terminal/arguments.h"

struct parser {
    const struct command *command;
    const char *const *words; /* those still to come */
    struct arguments *result;
};

static const struct option_rule *find_rule(const struct command *command, const char *name,
                                           char letter)
{
    for (size_t i = 0; i < COUNT_OF(command->options); i++) {
        for (const struct option_rule *rule = command->options[i]; rule && rule->name; rule++) {
            if (name ? text_equal(name, rule->name) : letter == rule->letter)
                return rule;
        }
    }
    return NULL;
}

static int add_option(struct parser *parser, const struct option_rule *rule, const char *attached,
                      struct error *err)
{
    struct arguments *result = parser->result;
    const char *value = attached ? attached : "";

    if (!rule->value && attached)
        return error_say(err, EINVAL, "--%s takes no value", rule->name);
    if (rule->value && !attached) {
        if (!*parser->words || text_equal(*parser->words, "--"))
            return error_say(err, EINVAL, "--%s needs a value: %s", rule->name, rule->value);
        value = *parser->words++;
    }
    result->options =
        alloc_resize(result->options, result->option_count + 1, sizeof(*result->options));
    result->options[result->option_count++] = (struct given_option){rule, value};
    return 0;
}

static int parse_long(struct parser *parser, const char *word, struct error *err)
{
    auto_free char *name = text_copy(word);
    size_t length = strcspn(word, "=");

    name[length] = '\0';
    const struct option_rule *rule = find_rule(parser->command, name, 0);
    if (!rule)
        return error_say(err, EINVAL, "unknown option --%s", name);
    return add_option(parser, rule, word[length] ? word + length + 1 : NULL, err);
}

static int parse_letters(struct parser *parser, const char *letters, struct error *err)
{
    for (; *letters; letters++) {
        const struct option_rule *rule = find_rule(parser->command, NULL, *letters);
        if (!rule)
            return error_say(err, EINVAL, "unknown option -%c", *letters);
        if (rule->value)
            return add_option(parser, rule, letters[1] ? letters + 1 : NULL, err);
        if (add_option(parser, rule, NULL, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int arguments_parse(const struct command *command, const char *const *words, struct arguments *ret,
                    struct error *err)
{
    struct parser parser = {command, words, ret};
    bool options_ended = false;
    size_t count = 0;

    while (words[count])
        count++;
    *ret = (struct arguments){.operands = alloc_zeroed((count + 1) * sizeof(*ret->operands))};

    while (*parser.words) {
        const char *word = *parser.words++;
        if (options_ended || word[0] != '-' || !word[1]) {
            ret->operands[ret->operand_count++] = word;
            options_ended |= ret->operand_count == command->program_operand;
        } else if (text_equal(word, "--")) {
            options_ended = true;
        } else if (text_equal(word, "--help") || text_equal(word, "-h")) {
            ret->wants_help = true;
            return 0;
        } else if (word[1] == '-' ? parse_long(&parser, word + 2, err) < 0
                                  : parse_letters(&parser, word + 1, err) < 0) {
            return error_pass(err);
        }
    }
    if (ret->operand_count < command->min_operands)
        return error_say(err, EINVAL, "too few arguments");
    if (ret->operand_count > command->max_operands)
        return error_say(err, EINVAL, "unexpected argument '%s'",
                         ret->operands[command->max_operands]);
    return 0;
}

void arguments_free(struct arguments *arguments)
{
    free(arguments->options);
    free(arguments->operands);
}

const char *option_next(const struct arguments *arguments, const char *name, size_t *position)
{
    while (*position < arguments->option_count) {
        const struct given_option *option = &arguments->options[(*position)++];
        if (text_equal(option->rule->name, name))
            return option->value;
    }
    return NULL;
}

const char *option_value(const struct arguments *arguments, const char *name)
{
    const char *last = NULL;
    size_t position = 0;

    for (const char *value; (value = option_next(arguments, name, &position));)
        last = value;
    return last;
}
