// Recognises NVIDIA's cards in text, as people and tools write their names.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"

namespace wheelfarm {

// Maps each capability that a name may mean to one GPU that has it. A name with several entries is ambiguous.
using GpuMeanings = std::map<int, std::string>;

struct GpuMention {
  enum class Kind { kCard, kChip, kArchitecture };

  // The mention's byte range in the text. It includes descriptive words, as in "NVIDIA GeForce RTX 3080 Ti Laptop GPU".
  std::size_t begin = 0;
  std::size_t end = 0;
  Kind kind = Kind::kCard;
  // The mention includes a brand such as "GeForce". Without one, "T400" may be a laptop and "1080" may be anything.
  bool branded = false;
  GpuMeanings meanings;
};

class GpuNames {
 public:
  struct Card {
    std::string name;
    // The product lines in its name, such as "quadro" and "rtx".
    std::set<std::string> families;
    int capability = 0;
    // The card is listed in a [[gpu]] table, and so takes precedence over rare cards that were sold under the same
    // name.
    bool common = false;
  };

  // Indexes the cards of `catalog`, which must outlive the result, and those of data/names/cards.toml.
  static absl::StatusOr<GpuNames> Load(const Catalog& catalog);

  // Returns every GPU that `text` mentions, in order.
  std::vector<GpuMention> Find(absl::string_view text) const;

  // Looks up text that names one GPU, as nvidia-smi does. The result is empty if the GPU is unknown.
  GpuMeanings Lookup(absl::string_view name) const;

  // Looks up a PCI device id, given in lower-case hex.
  std::optional<int> CapabilityOfDevice(const std::string& id) const;

 private:
  struct Table;
  class Finder;

  GpuNames(const Catalog& catalog, const Table& table);

  // A model is the word that tells a card from the others of its family: "1080", "940m", "a100" or "titanx".
  std::vector<Card> CardsOf(const std::string& model) const;

  const Catalog* catalog_;
  const Table* table_;
  std::multimap<std::string, Card> common_by_model_;
  std::map<std::string, int> capability_by_chip_;
};

// Returns text such as "5.2 (GeForce GTX TITAN X) or 6.1 (TITAN X (Pascal))".
std::string FormatMeanings(const GpuMeanings& meanings);

}  // namespace wheelfarm
