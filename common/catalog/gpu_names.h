// NVIDIA's cards, found in text as people and tools write them.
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

// The capabilities that a name may mean, each with one GPU that has it. More than one means that it is ambiguous.
using GpuMeanings = std::map<int, std::string>;

struct GpuMention {
  enum class Kind { kCard, kChip, kArchitecture };

  // Its bytes in the text, with the words that describe it: all of "NVIDIA GeForce RTX 3080 Ti Laptop GPU".
  std::size_t begin = 0;
  std::size_t end = 0;
  Kind kind = Kind::kCard;
  // A word such as "GeForce" goes with it. Without one, "T400" may be a laptop and "1080" anything.
  bool branded = false;
  GpuMeanings meanings;
};

class GpuNames {
 public:
  struct Card {
    std::string name;
    // Such as "quadro" and "rtx".
    std::set<std::string> families;
    int capability = 0;
    // It is in `[[gpu]]`, and so wins over rare cards that were sold under its name.
    bool common = false;
  };

  // The cards of `catalog`, which must outlive it, and those of catalog/names/cards.toml.
  static absl::StatusOr<GpuNames> Load(const Catalog& catalog);

  // In the text's order.
  std::vector<GpuMention> Find(absl::string_view text) const;

  // Of text that names one GPU, as nvidia-smi does. Empty if it names none that is known.
  GpuMeanings Named(absl::string_view name) const;

  // Of a PCI device id in lower-case hexadecimal.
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

// "5.2 (GeForce GTX TITAN X) or 6.1 (TITAN X (Pascal))".
std::string FormatMeanings(const GpuMeanings& meanings);

}  // namespace wheelfarm
