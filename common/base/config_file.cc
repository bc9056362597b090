#include "common/base/config_file.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <toml++/toml.h>

#include <deque>
#include <set>

#include "common/base/process.h"
#include "common/base/text.h"

namespace wheelfarm {

struct ConfigFile::Table {
  const toml::table* values;
  std::set<std::string> known_keys;

  const toml::node* Find(absl::string_view key) { return values->get(*known_keys.emplace(key).first); }
};

struct ConfigFile::File {
  fs::path path;
  std::vector<std::string> lines;
  toml::table root;
  std::deque<Table> tables;
  absl::Status first_error;

  absl::Status ErrorAt(const toml::source_region& where, absl::string_view problem) const {
    return absl::InvalidArgumentError(absl::StrCat(path.string(), ", line ", where.begin.line, ": ", problem));
  }

  std::string TextOf(const toml::node& node, absl::string_view key) {
    if (node.is_string()) return node.as_string()->get();
    if (!node.is_number()) {
      first_error.Update(ErrorAt(node.source(), absl::StrCat(key, " must be text in quotes")));
      return "";
    }
    // Columns count characters, not bytes.
    absl::string_view rest = lines.at(node.source().begin.line - 1);
    for (toml::source_index column = 1; column < node.source().begin.column && !rest.empty(); ++column) {
      do {
        rest.remove_prefix(1);
      } while (!rest.empty() && (rest.front() & 0xc0) == 0x80);
    }
    return std::string(rest.substr(0, rest.find_first_of(" \t\r,]}#")));
  }

  std::vector<std::string> TextsOf(const toml::node& node, absl::string_view key) {
    if (!node.is_array()) return {TextOf(node, key)};
    std::vector<std::string> texts;
    for (const toml::node& item : *node.as_array()) texts.push_back(TextOf(item, key));
    return texts;
  }

  fs::path PathOf(const std::string& text) const {
    const fs::path absolute = absl::StartsWith(text, "~/") ? fs::path(GetEnv("HOME")) / text.substr(2)
                                                           : fs::absolute(path).parent_path() / text;
    const fs::path normal = absolute.lexically_normal();
    return normal.has_filename() ? normal : normal.parent_path();
  }
};

absl::StatusOr<ConfigFile> ConfigFile::Load(const fs::path& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok()) return absl::InvalidArgumentError(bytes.status().message());
  return Parse(DecodeTextFile(*bytes), path);
}

absl::StatusOr<ConfigFile> ConfigFile::Parse(const std::string& text, const fs::path& path) {
  auto file = std::make_shared<File>();
  file->path = path;
  file->lines = absl::StrSplit(text, '\n');
  try {
    file->root = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return file->ErrorAt(error.source(), absl::StrCat(std::string(error.description()),
                                                      "; the file must be TOML in UTF-8, with text in \"quotes\""));
  }
  Table* table = &file->tables.emplace_back(Table{&file->root, {}});
  return ConfigFile(std::move(file), table);
}

std::string ConfigFile::Text(absl::string_view key, absl::string_view fallback) const {
  const toml::node* node = table_->Find(key);
  return node == nullptr ? std::string(fallback) : file_->TextOf(*node, key);
}

std::string ConfigFile::RequiredText(absl::string_view key) const {
  std::string text = Text(key);
  if (text.empty()) Reject(key, "is missing; add it");
  return text;
}

std::vector<std::string> ConfigFile::Texts(absl::string_view key) const {
  const toml::node* node = table_->Find(key);
  return node == nullptr ? std::vector<std::string>() : file_->TextsOf(*node, key);
}

std::vector<std::vector<std::string>> ConfigFile::TextLists(absl::string_view key) const {
  const toml::node* node = table_->Find(key);
  if (node == nullptr) return {};
  if (!node->is_array()) return {file_->TextsOf(*node, key)};
  std::vector<std::vector<std::string>> lists;
  for (const toml::node& item : *node->as_array()) lists.push_back(file_->TextsOf(item, key));
  return lists;
}

bool ConfigFile::HasNestedLists(absl::string_view key) const {
  const toml::node* node = table_->Find(key);
  return node != nullptr && node->is_array() &&
         std::any_of(node->as_array()->begin(), node->as_array()->end(),
                     [](const auto& item) { return item.is_array(); });
}

bool ConfigFile::Has(absl::string_view key) const { return table_->Find(key) != nullptr; }

fs::path ConfigFile::Path(absl::string_view key) const {
  const std::string text = Text(key);
  return text.empty() ? fs::path() : file_->PathOf(text);
}

std::vector<fs::path> ConfigFile::Paths(absl::string_view key) const {
  std::vector<fs::path> paths;
  for (const std::string& text : Texts(key)) paths.push_back(file_->PathOf(text));
  return paths;
}

int64_t ConfigFile::Integer(absl::string_view key, int64_t fallback, int64_t min_value, int64_t max_value) const {
  const toml::node* node = table_->Find(key);
  if (node == nullptr) return fallback;
  int64_t value = node->value_or<int64_t>(min_value - 1);
  const bool readable = node->is_number() || (node->is_string() && absl::SimpleAtoi(node->as_string()->get(), &value));
  if (readable && value >= min_value && value <= max_value) return value;
  Reject(key, absl::StrCat("must be a whole number from ", min_value, " to ", max_value));
  return fallback;
}

bool ConfigFile::Boolean(absl::string_view key, bool fallback) const {
  const toml::node* node = table_->Find(key);
  if (node == nullptr) return fallback;
  if (node->is_boolean()) return node->as_boolean()->get();
  Reject(key, "must be true or false");
  return fallback;
}

std::optional<ConfigFile> ConfigFile::Section(absl::string_view key) const {
  const toml::node* node = table_->Find(key);
  if (node == nullptr) return std::nullopt;
  if (!node->is_table()) {
    Reject(key, absl::StrCat("must be written as [", key, "], with one bracket"));
    return std::nullopt;
  }
  return ConfigFile(file_, &file_->tables.emplace_back(Table{node->as_table(), {}}));
}

std::vector<ConfigFile> ConfigFile::Tables(absl::string_view key) const {
  const toml::node* node = table_->Find(key);
  if (node == nullptr) return {};
  if (!node->is_array_of_tables()) {
    Reject(key, absl::StrCat("must be written as [[", key, "]], with two brackets"));
    return {};
  }
  std::vector<ConfigFile> tables;
  for (const toml::node& item : *node->as_array()) {
    tables.push_back(ConfigFile(file_, &file_->tables.emplace_back(Table{item.as_table(), {}})));
  }
  return tables;
}

void ConfigFile::Reject(absl::string_view key, absl::string_view problem) const {
  const toml::node* node = table_->Find(key);
  const toml::source_region& where = node == nullptr ? table_->values->source() : node->source();
  file_->first_error.Update(file_->ErrorAt(where, absl::StrCat(key, " ", problem)));
}

absl::Status ConfigFile::Finish() const {
  // A misspelt key comes first, since it is often why another seems to be missing.
  for (const Table& table : file_->tables) {
    for (const auto& [key, node] : *table.values) {
      const std::string name(key.str());
      if (table.known_keys.contains(name)) continue;
      return file_->ErrorAt(node.source(), absl::StrCat("unknown key ", Quoted(name), "; the keys here are ",
                                                        absl::StrJoin(table.known_keys, ", ")));
    }
  }
  return file_->first_error;
}

}  // namespace wheelfarm
