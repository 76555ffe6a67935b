#include "cli/ctl/callgrind_control.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/talk.h"
#include "cli/ctl/targets.h"

static const char usage[] =
    "usage: callgrind_control [OPTION...] [PID|PROGRAM...]\n"
    "Acts on the named runs of vigil --tool=callgrind, or on all. With no option it lists them.\n\n"
    "  -s, --stat           show the status\n"
    "  -b, --back           show each thread's stack\n"
    "  -e [EVENT,...]       show the counts of all events, by open call\n"
    "  -d, --dump[=REASON]  write the profile so far\n"
    "  -z, --zero           set the counts to zero\n"
    "  -k, --kill           kill the program\n"
    "  -i, --instr=on|off   start or stop counting\n"
    "  --vgdb-prefix=NAME   only runs that were given this prefix\n";

struct orders {
    ARRAY(const char *) commands;
    const char *prefix;
};

static void add_order(struct orders *orders, const char *command)
{
    for (size_t i = 0; i < orders->commands.count; i++)
        if (!strcmp(orders->commands.items[i], command))
            return;
    ARRAY_PUSH(&orders->commands, command);
}

static void take_option(struct orders *orders, int letter, char **argv)
{
    switch (letter) {
    case 'e':
        /* The names of events start with a capital. All are shown, whichever are listed. */
        optind += argv[optind] && isupper((unsigned char)*argv[optind]);
        __attribute__((fallthrough));
    case 's':
        add_order(orders, "status");
        break;
    case 'b':
        add_order(orders, "v.info scheduler");
        break;
    case 'd':
        add_order(orders, format_string("dump %s", optarg ? optarg : ""));
        break;
    case 'z':
        add_order(orders, "zero");
        break;
    case 'k':
        add_order(orders, "v.kill");
        break;
    case 'i':
        optarg += *optarg == '=';
        if (strcmp(optarg, "on") != 0 && strcmp(optarg, "off") != 0)
            refuse("--instr=%s: expected on or off", optarg);
        add_order(orders, format_string("instrumentation %s", optarg));
        break;
    case 'p':
        orders->prefix = optarg;
        break;
    case 'h':
    case 'V':
        (void)fputs(letter == 'h' ? usage : "callgrind_control-" VIGIL_VERSION " (vigil)\n", stdout);
        exit(0);
    default:
        refuse("bad option %s; see --help", argv[optind - 1]);
    }
}

static bool is_named(const struct target *target, char **names)
{
    char *line = copy_string(target->command), *rest = line;
    const char *program = strsep(&rest, " ");
    bool found = !*names;
    for (char *end; *names && !found; names++)
        found = (strtol(*names, &end, 10) == target->pid && !*end) || !strcmp(*names, program) ||
                !strcmp(*names, base_name(program));
    free(line);
    return found;
}

static bool carry_out(const struct target *target, const struct orders *orders)
{
    bool has_worked = true;
    printf("PID %d: %s\n", target->pid, target->command);
    for (size_t i = 0; i < orders->commands.count; i++) {
        struct text answer = {0};
        int socket = target_connect(target->pid, BELL_COMMANDS, 0);
        bool is_done = target_ask(socket, orders->commands.items[i], 0, &answer);
        close(socket);
        printf("sending command %s to pid %d\n%s%s", orders->commands.items[i], target->pid,
               answer.length ? answer.chars : "", is_done ? "  OK.\n" : "");
        text_free(&answer);
        has_worked &= is_done;
    }
    return has_worked;
}

int callgrind_control(int argc, char **argv)
{
    static const struct option names[] = {
        {"stat", no_argument, NULL, 's'},
        {"back", no_argument, NULL, 'b'},
        {"dump", optional_argument, NULL, 'd'},
        {"zero", no_argument, NULL, 'z'},
        {"kill", no_argument, NULL, 'k'},
        {"instr", required_argument, NULL, 'i'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {"vgdb-prefix", required_argument, NULL, 'p'},
        {0},
    };
    static struct orders orders;
    opterr = 0;
    for (int letter; (letter = getopt_long(argc, argv, "sbed::zki:h", names, NULL)) != -1;)
        take_option(&orders, letter, argv);
    target_list targets = targets_find(0, orders.prefix);
    size_t count = 0, failures = 0;
    for (size_t i = 0; i < targets.count; i++)
        if (!strcmp(targets.items[i].tool, "callgrind") && is_named(&targets.items[i], argv + optind)) {
            count++;
            failures += !carry_out(&targets.items[i], &orders);
        }
    if (!count && argv[optind])
        refuse("no Callgrind run matches %s", argv[optind]);
    if (!count)
        puts("No active callgrind runs detected.");
    return failures != 0;
}
