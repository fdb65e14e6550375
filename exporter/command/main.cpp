// The command line of `pinledger`.
#include <CLI/CLI.hpp>
#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>
#include <iostream>

#include "api/option_values.hpp"
#include "base/text.hpp"
#include "exporter/command/commands.hpp"

namespace pinledger::exporter {
namespace {

/// A time as an option takes it, or a bare number of seconds.
std::optional<double> parse_seconds(const std::string& text) {
  std::string word = boost::to_lower_copy(text);
  std::erase_if(word, [](char c) { return c == ' ' || c == '\t'; });
  if (const auto time = detail::parse_time(word))
    return std::chrono::duration<double>(*time).count();
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  return end != text.c_str() && *end == '\0' ? std::optional(seconds) : std::nullopt;
}

/// Adds a flag for a time from `shortest` to an hour. `seconds` holds its default.
void add_time(CLI::App& command, const char* flag, double& seconds, const char* shortest,
              const char* summary) {
  const auto to_seconds = [shortest](std::string& text) -> std::string {
    const auto given = parse_seconds(text);
    const bool in_range = given >= parse_seconds(shortest) && given <= parse_seconds("1h");
    if (!in_range) {
      return concat(in_quotes(text), " is not a time from ", shortest,
                    " to 1h. Times are like 500ms, 30s or 10m, and a bare number is seconds");
    }
    text = std::to_string(*given);
    return {};
  };
  command.add_option(flag, seconds, summary)
      ->transform(CLI::Validator(to_seconds, ""))
      ->type_name("TIME")
      ->default_str(concat(std::lround(seconds), "s"));
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "pinledger " PINLEDGER_VERSION);
    app_.footer(
        "Ledgers are found in $PINLEDGER_DIR (default /dev/shm), and through the maps of "
        "processes.\n");
    app_.require_subcommand(0, 1);
    add_serve();
    add_reader("metrics", "Print one scrape", "pinledger metrics | grep pinledger_tag_live_bytes",
               [this] { return print_metrics(system()); });
    add_top();
    add_report();
    add_run();
    add_reader("doctor", "Check the driver, the kernel and permissions, with a real pin",
               "pinledger doctor", [this] { return doctor(system()); });
  }

  int run(int argc, char** argv) {
    constexpr int kUsageError = 2;
    // CLI11 would split an argument such as "[a,b]", so it sees none of the program's.
    char** const arguments = argv + count_own_words(argc, argv);
    try {
      app_.parse(static_cast<int>(arguments - argv), argv);
      run_.command.insert(run_.command.end(), arguments, argv + argc);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kUsageError;
    }
    if (chosen_) return chosen_();
    std::cerr << app_.help();
    return kUsageError;
  }

 private:
  using Action = std::function<int()>;

  /// For `run`, those up to the program's name. Otherwise all of them.
  [[nodiscard]] int count_own_words(int argc, char** argv) const {
    if (argc < 2 || std::string_view(argv[1]) != "run") return argc;
    int next = 2;
    while (next < argc && argv[next][0] == '-') {
      const std::string word = argv[next++];
      if (word == "--") break;
      const CLI::Option* option = app_.get_subcommand("run")->get_option_no_throw(word);
      if (option != nullptr) next += option->get_items_expected_min();
    }
    return std::min(next + 1, argc);
  }

  CLI::App& add(const char* name, const char* summary, const std::string& example,
                const Action& action) {
    return *app_.add_subcommand(name, summary)
                ->footer("Example:\n  " + example + "\n")
                ->callback([this, action] { chosen_ = action; });
  }

  CLI::App& add_reader(const char* name, const char* summary, const char* example,
                       const Action& action) {
    CLI::App& command = add(name, summary, example, action);
    const auto folder = CLI::Validator(CLI::ExistingDirectory).description("");
    command.add_option("--procfs", procfs_, "Where procfs is mounted")
        ->check(folder)
        ->type_name("DIR")
        ->capture_default_str();
    command
        .add_option("--sysfs", sysfs_, "Where sysfs is mounted. By default, 'sys' beside procfs")
        ->check(folder)
        ->type_name("DIR");
    return command;
  }

  [[nodiscard]] os::System system() const {
    const std::string beside = std::filesystem::path(procfs_ + "/../sys").lexically_normal();
    std::error_code ignored;
    const std::string usual = std::filesystem::is_directory(beside, ignored) ? beside : "/sys";
    return {.procfs = procfs_, .sysfs = sysfs_.empty() ? usual : sysfs_};
  }

  static void add_error_exitcode(CLI::App& command, int& status) {
    command.add_option("--error-exitcode", status, "Exit with this status if there is a problem")
        ->check(CLI::Range(1, 255).description(""))
        ->type_name("N");
  }

  void add_serve() {
    add_reader("serve", "Serve /metrics for Prometheus", "pinledger serve --listen :19400",
               [this] { return serve(system(), listen_); })
        .add_option("--listen", listen_, "HOST:PORT, or :PORT for every interface")
        ->type_name("ADDRESS")
        ->capture_default_str();
  }

  void add_top() {
    CLI::App& command =
        add_reader("top", "Show pinned memory by process, live. Press q to quit",
                   "pinledger top --interval 5s", [this] { return top(system(), top_); });
    add_time(command, "--interval", top_.interval_seconds, "100ms", "Time between updates");
    command
        .add_option("-n,--count", top_.count, "Stop after this many. When piped, the default is 1")
        ->check(CLI::Range(1, 1'000'000'000).description(""))
        ->type_name("N");
  }

  void add_report() {
    CLI::App& command =
        add_reader("report", "Say what leaks, with the evidence and what to do",
                   "pinledger report\n  pinledger report --from records/ --json --error-exitcode 1",
                   [this] { return report(system(), report_); });
    command.add_option("--from", report_.from, "Read the records there, and not this node")
        ->type_name("DIR");
    add_time(command, "--watch", report_.watch_seconds, "0",
             "How long to watch for growth outside pools");
    command.add_flag("--json", report_.json, "Print JSON");
    add_error_exitcode(command, report_.error_exitcode);
  }

  void add_run() {
    CLI::App& command = add("run", "Run an unmodified CUDA program, and report what it leaks",
                            "pinledger run --pool -- python train.py\n"
                            "  pinledger run --error-exitcode 1 -- ./train --epochs 1",
                            [this] { return run_watched(run_); });
    command.add_flag("--pool", run_.pool,
                     "Serve its pinned memory from a pool, and not only watch");
    command.add_option("--suppress", run_.suppress, "Don't report the stacks that this file names")
        ->allow_extra_args(false)
        ->type_name("FILE");
    command.add_option("--record", run_.record, "Keep the records there, for report --from")
        ->type_name("DIR");
    add_error_exitcode(command, run_.error_exitcode);
    command.add_option("PROGRAM", run_.command, "The program and its arguments")
        ->required()
        ->type_name("");
    command.positionals_at_end();
  }

  CLI::App app_{
      "Shows pinned host memory: what the pools' ledgers say, beside what the kernel says.",
      "pinledger"};
  Action chosen_;
  std::string procfs_ = "/proc";
  std::string sysfs_;
  std::string listen_ = "127.0.0.1:19400";
  TopOptions top_;
  ReportOptions report_;
  RunOptions run_;
};

}  // namespace

void print(std::string_view text) {
  if (!(std::cout << text).flush()) throw std::runtime_error("can't write to standard output");
}

}  // namespace pinledger::exporter

int main(int argc, char** argv) try {
  return pinledger::exporter::CommandLine().run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "pinledger: " << error.what() << '\n';
  return 1;
}
