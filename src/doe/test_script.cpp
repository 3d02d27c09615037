#include "doe/test_script.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "doe/script_record.hpp"
#include "measure/spec_fields.hpp"

namespace tilewise::doe {
namespace {

// What the script does with `results`, `program`, `total`, `seconds`, `continues`, `heading` and
// `base`. The files are those of ResultsFolder and ScriptRecord.
constexpr std::string_view script_functions = R"sh(failed=0
timed=

stop() {
  printf '%s\n' "$*" >&2
  exit 2
}

has_results() {
  for file in "$results"/run_*.json; do
    if [ -e "$file" ]; then return 0; fi
  done
  return 1
}

# A result holds no settings, so it means nothing without the order of the runs.
save_order() {
  [ -x "$program" ] ||
    stop "cannot run $program from $PWD; it must be there, and executable"
  order=$(cat)
  found=$(cat "$results/order.json" 2>/dev/null) || found=none
  if [ "$found" = "$order" ]; then return; fi
  if { has_results || grep -qs '"handed_out"' "$results/order.json"; } && [ "$found" != "$continues" ]; then
    stop "$results has results or runs of another design or order; move them away, or generate this script again"
  fi
  mkdir -p "$results" && printf '%s\n' "$order" >"$results/.order.$$" &&
    mv "$results/.order.$$" "$results/order.json" || exit 1
}

record=$results/script.cksum

changed() {
  stop "$1 has changed since the results in $results were made; move them away, or if the change cannot affect them, remove $record"
}

# is_unchanged SUM SIZE FILE
is_unchanged() {
  [ -z "$3" ] || [ "$(cd "$base" && cksum 2>/dev/null <"$3")" = "$1 $2" ]
}

check_script() {
  {
    read -r first
    [ "$first" = "$heading" ] || changed "the test script's name, command or arg_style"
    while read -r sum size file; do
      is_unchanged "$sum" "$size" "$file" || changed "$file"
    done
  } <"$record"
}

# save_script PROGRAM HELPER...: were they changed part-way, the change would pass for effects.
save_script() {
  if has_results && [ -e "$record" ]; then
    check_script
  else
    (
      printf '%s\n' "$heading" && cd "$base" || exit
      [ -z "$1" ] || cksum -- "$1"
      shift
      echo helpers
      for file; do [ ! -e "$file" ] || cksum -- "$file"; done
    ) >"$record" || exit 1
  fi
}

# A helper that a run has changed is that run's output.
forget_outputs() {
  kept=$(sed '/^helpers$/q' "$record" && sed '1,/^helpers$/d' "$record" | while read -r sum size file; do
    if is_unchanged "$sum" "$size" "$file"; then printf '%s\n' "$sum $size $file"; fi
  done)
  [ "$kept" = "$(cat "$record")" ] || printf '%s\n' "$kept" >"$record"
}

# run NUMBER COMMAND...
run() {
  number=$1
  shift
  result=$results/run_$number.json
  mark=$results/.unfinished_$number
  if [ -s "$result" ] && [ ! -e "$mark" ]; then return; fi
  check_script
  echo "run $number of $total" >&2
  touch "$mark" && rm -f "$result" || exit 1
  if [ -n "$seconds" ]; then
    timeout -s KILL "$seconds" "$@" </dev/null &
    timed=$!
    wait "$timed"
  else
    "$@" </dev/null
  fi
  status=$?
  timed=
  forget_outputs
  if [ "$status" -ne 0 ] || [ ! -s "$result" ]; then
    echo "run $number gave no result (exit status $status)" >&2
    failed=$((failed + 1))
    if [ -e "$result" ]; then mv "$result" "$results/failed_$number.txt"; fi
  fi
  rm -f "$mark"
}

# Ctrl-C doesn't reach a timed run, which has a process group of its own.
trap '[ -z "$timed" ] || kill "$timed"; exit 130' INT TERM
)sh";

constexpr std::string_view script_ending = R"sh(
if [ "$failed" -ne 0 ]; then
  echo "$failed of $total runs failed; run this script again to retry them" >&2
  exit 1
fi
echo "all $total runs are done" >&2
)sh";

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) ||
           std::string_view("_-+.,/:=%@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + join(split(text, '\''), R"('\'')") + "'";
}

std::string environment_name(std::string_view name) {
  std::string variable = macro_name(name);
  for (char& c : variable) c = static_cast<char>(std::toupper(c));
  return variable;
}

/// Whatever the folder is called, no command takes it for an option.
std::filesystem::path as_operand(const std::filesystem::path& path) {
  return path.string().starts_with('-') ? "." / path : path;
}

}  // namespace

void require_script(const Study& study) {
  if (!study.execution.command.empty()) return;
  reject(
      "{} does not say how to make a run; give settings.test_script, or for a kernel "
      "runner.specification",
      study.file.string());
}

Invocation script_invocation(const Study& study, const Run& run) {
  require_script(study);
  Invocation invocation{.arguments = study.execution.command};
  const auto pass = [&](const std::string& name, const std::string& value) {
    const ArgumentStyle style = study.execution.argument_style;
    if (style == ArgumentStyle::double_dash) invocation.arguments.push_back("--" + name);
    if (style != ArgumentStyle::environment) return invocation.arguments.push_back(value);
    if (!invocation.environment.emplace(environment_name(name), value).second) {
      reject("{}: two factors would both be passed as ${}; rename {}", study.file.string(),
             environment_name(name), in_quotes(name));
    }
  };
  for (std::size_t i = 0; i < study.factors.size(); ++i) {
    pass(study.factors[i].name, study.factors[i].text(run.settings[i]));
  }
  for (const auto& [name, value] : study.passed_fixed_factors()) pass(name, value);
  invocation.arguments.emplace_back("--out");
  invocation.arguments.push_back(as_operand(ResultsFolder(study).result_file(run.number)));
  return invocation;
}

std::string command_line(const Invocation& invocation) {
  std::vector<std::string> words;
  if (!invocation.environment.empty()) words.emplace_back("env");
  for (const auto& [name, value] : invocation.environment)
    words.push_back(name + "=" + shell_word(value));
  // env would take a program with '=' in its path for one more variable.
  if (!words.empty() && invocation.arguments.front().find('=') != std::string::npos) {
    words.emplace_back(R"(sh -c '"$@"' sh)");
  }
  for (const std::string& argument : invocation.arguments) words.push_back(shell_word(argument));
  return join(words, " ");
}

std::string runner_script(const Study& study, const Design& design, bool continues_results) {
  const ResultsFolder folder(study);
  const std::string order = folder.order_text(design);
  std::string runs;
  for (const Run& run : design.runs) {
    runs += fmt::format("run {} {}\n", run.number, command_line(script_invocation(study, run)));
  }

  // The one other order, or lack of one, whose results are known to belong to this design.
  std::string continues;
  if (continues_results || design.handed_out) {
    const bool saved = std::filesystem::exists(folder.order_file());
    continues = saved ? read_bytes(folder.order_file()) : "none";
    if (continues == order) continues.clear();
    while (continues.ends_with('\n')) continues.pop_back();
  }
  const ScriptRecord record(study);
  std::string save_script = "save_script " + shell_word(record.program());
  for (const std::string& file : record.helpers()) save_script += " " + shell_word(file);
  const std::optional<double> seconds = study.execution.timeout_seconds;
  // No line of JSON can end the here-document, since its strings have no line breaks.
  return fmt::format(
      "#!/bin/sh\n"
      "# Made by 'tilewise doe generate'. Run it again to make the runs that are left.\n"
      "results={}\nprogram={}\ntotal={}\nseconds={}\ncontinues={}\nheading={}\nbase={}\n{}\n"
      "save_order <<'END_OF_ORDER'\n{}END_OF_ORDER\n{}\n\n{}{}",
      shell_word(as_operand(folder.path()).string()), shell_word(study.execution.command.front()),
      design.runs.size(), seconds ? fmt::format("{}", *seconds) : "",
      continues.empty() ? "nothing" : shell_word(continues), shell_word(record.heading()),
      shell_word(("." / record.base()).string()), script_functions, order, save_script, runs,
      script_ending);
}

std::string in_python(std::string_view script) {
  return fmt::format(
      "#!/usr/bin/env python3\n"
      "# Made by 'tilewise doe generate'. Run it again to make the runs that are left.\n"
      "import subprocess\nimport sys\n\nSCRIPT = {}\n\n"
      "sys.exit(subprocess.run([\"/bin/sh\"], input=SCRIPT.encode()).returncode)\n",
      json_string(script));
}

}  // namespace tilewise::doe
