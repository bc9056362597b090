// Tells a shell what may follow the words that have been typed. The scripts in cli/completion ask for this.
#pragma once

#include <CLI/App.hpp>
#include <absl/strings/str_cat.h>

#include <map>
#include <string>
#include <vector>

namespace wheelfarm {

// Returns the usual values of a flag, or none if it takes a file or free text.
inline std::vector<std::string> ValuesOfFlag(const CLI::App& command, const std::string& flag) {
  if (flag == "--priority") return {"low", "normal", "high"};
  if (flag == "--role") return {"reader", "submitter", "worker", "administrator"};
  if (flag == "--for") return {"this-machine"};
  if (flag == "--state" && command.get_name() == "jobs")
    return {"waiting", "running", "succeeded", "failed", "cancelled"};
  return {};
}

// `words` follow the program's name, and the last is the one being typed. Returns a line for each way to complete that
// word, with its description after a tab.
inline std::string Completions(const CLI::App& program, const std::vector<std::string>& words) {
  const CLI::App* command = &program;
  const CLI::Option* awaits_value = nullptr;
  for (std::size_t index = 0; index + 1 < words.size(); ++index) {
    if (std::exchange(awaits_value, nullptr) != nullptr) continue;
    const std::string& word = words[index];
    const CLI::Option* option = word.starts_with('-') ? command->get_option_no_throw(word) : nullptr;
    if (option != nullptr && option->get_items_expected_max() > 0) awaits_value = option;
    for (const CLI::App* inner : command->get_subcommands(nullptr)) {
      if (inner->get_name() == word) command = inner;
    }
  }
  std::string lines;
  const auto offer = [&](const std::string& word, const std::string& description) {
    if (word.starts_with(words.back())) absl::StrAppend(&lines, word, "\t", description, "\n");
  };
  if (awaits_value != nullptr) {
    for (const std::string& value : ValuesOfFlag(*command, awaits_value->get_name())) offer(value, "");
  } else if (words.back().starts_with('-')) {
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) offer("--" + name, option->get_description());
    }
  } else {
    for (const CLI::App* inner : command->get_subcommands(nullptr)) offer(inner->get_name(), inner->get_description());
  }
  return lines;
}

}  // namespace wheelfarm
