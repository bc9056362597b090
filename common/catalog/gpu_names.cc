#include "common/catalog/gpu_names.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/capability.h"

namespace wheelfarm {
namespace {

using Card = GpuNames::Card;
using Families = std::set<std::string>;

struct Word {
  std::string text;
  // The characters between this word and the one before.
  std::string separator;
  std::size_t begin = 0;
  std::size_t end = 0;
};

// Splits text into lower-case words. A family and a count are separate words even in "2xRTX3090", and "11 GB" is one.
std::vector<Word> WordsOf(absl::string_view text) {
  static const RE2 kWord(
      R"(([^a-z0-9]*)(gt2(?:00|1[568])[a-z]*\b|nvidia|geforce|quadro|tesla|titan|grid|gt[xs]?|rtx|nvs|cmp|pro|)"
      R"(\d{1,2}x|\d+(?:\.\d+)? ?[gm]i?b\b|[a-z0-9]+(?:\.\d[a-z0-9]*)*))",
      RE2::Latin1);
  const std::string lower = absl::AsciiStrToLower(text);
  std::vector<Word> words;
  re2::StringPiece rest(lower);
  for (Word word; RE2::Consume(&rest, kWord, &word.separator, &word.text);) {
    word.end = lower.size() - rest.size();
    word.begin = word.end - word.text.size();
    words.push_back(word);
  }
  return words;
}

bool IsFamily(const std::string& word) {
  static const Families kFamilies = {"geforce", "gtx",  "gts", "gt",  "rtx", "quadro",
                                     "tesla",   "grid", "nvs", "cmp", "pro", "fx"};
  return kFamilies.contains(word);
}

bool IsTitanSuffix(const std::string& word) {
  return word == "x" || word == "xp" || word == "v" || word == "z" || word == "black" || word == "rtx";
}

bool IsLaptop(const std::string& word) { return word == "laptop" || word == "mobile" || word == "notebook"; }

// Returns the model and the card for a name in one of the tables.
std::pair<std::string, Card> ParseCardName(const std::string& name) {
  std::pair<std::string, Card> entry;
  auto& [model, card] = entry;
  card.name = name;
  for (const Word& word : WordsOf(name)) {
    if (!model.empty()) {
      if (model == "titan" && IsTitanSuffix(word.text)) model += word.text;
      break;
    }
    if (IsFamily(word.text)) {
      card.families.insert(word.text);
    } else if (word.text == "titan" || absl::c_any_of(word.text, absl::ascii_isdigit)) {
      model = word.text;
    }
  }
  return entry;
}

// Drops the cards that fail `test`, unless all of them do. Returns whether any passed.
template <typename Test>
bool FilterIfAny(std::vector<Card>& cards, const Test& test) {
  if (absl::c_none_of(cards, test)) return false;
  std::erase_if(cards, [&](const Card& card) { return !test(card); });
  return true;
}

// People mix up GT, GTX and RTX, and go on calling a workstation's card a Quadro.
bool CouldBeCalled(const Card& card, const Families& families) {
  return absl::c_all_of(families, [&](const std::string& family) {
    if (card.families.contains(family)) return true;
    if (family == "quadro") return card.families.contains("rtx") || card.families.contains("nvs");
    return card.families.contains("geforce") && (family == "rtx" || family == "pro" || absl::StartsWith(family, "gt"));
  });
}

}  // namespace

struct GpuNames::Table {
  static absl::StatusOr<Table> Read() {
    ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(DataDirectory() / "catalog/names/cards.toml"));
    Table table;
    for (const ConfigFile& entry : file.Tables("chip")) {
      const std::string chip = LowerAndTrim(entry.RequiredText("name"));
      for (const std::string& id : entry.Texts("ids")) table.chip_by_device[id] = chip;
      for (const std::string& name : entry.Texts("cards")) {
        auto [model, card] = ParseCardName(name);
        table.cards.emplace(std::move(model), std::pair(std::move(card), chip));
      }
    }
    RETURN_IF_ERROR(file.Finish());
    return table;
  }

  // Maps a model to each of its cards, with the card's chip.
  std::multimap<std::string, std::pair<Card, std::string>> cards;
  std::map<std::string, std::string> chip_by_device;
};

class GpuNames::Finder {
 public:
  Finder(const GpuNames& names, absl::string_view text) : names_(names), words_(WordsOf(text)) {}

  std::vector<GpuMention> Find() {
    static const RE2 kOtherMaker("amd|ati|radeon|firepro|rx|vega|instinct|intel|arc|u?hd|iris");
    names_another_maker_ =
        absl::c_any_of(words_, [](const Word& word) { return RE2::FullMatch(word.text, kOtherMaker); });
    std::vector<GpuMention> mentions;
    for (std::size_t index = 0; index < words_.size(); index = std::max(index + 1, cards_end_)) {
      std::optional<GpuMention> mention = CardAt(index);
      if (!mention) mention = ChipOrArchitectureAt(index);
      if (!mention) continue;
      // The chip in "GK208B [GeForce GT 730]" is a part of the card's name.
      while (!mentions.empty() && mentions.back().begin >= mention->begin) mentions.pop_back();
      mentions.push_back(*std::move(mention));
    }
    return mentions;
  }

 private:
  // A model and the words around it.
  struct Name {
    std::size_t first = 0;
    std::size_t end = 0;
    std::string model;
    // The letters that are attached to the model, as in "1080ti".
    std::string suffix;
    Families families;
    std::string architecture;
    std::optional<int> chip;
    bool branded = false;
    bool laptop = false;
  };

  const std::string& TextAt(std::size_t index) const {
    static const std::string kNone;
    return index < words_.size() ? words_[index].text : kNone;
  }

  // Returns whether the word can belong to the same name as the word before it.
  bool Continues(std::size_t index) const {
    return index > 0 && index < words_.size() && words_[index].separator.find_first_of(",;/&+|\n") == std::string::npos;
  }

  bool IsModel(const std::string& model) const {
    return names_.common_by_model_.contains(model) || names_.table_->cards.contains(model);
  }

  std::optional<int> ChipNamed(const std::string& word) const {
    static const RE2 kChip(R"(([a-z]{1,2}\d{2,3})[a-z]{0,4})");
    auto found = names_.capability_by_chip_.find(word);
    if (std::string chip; found == names_.capability_by_chip_.end() && RE2::FullMatch(word, kChip, &chip))
      found = names_.capability_by_chip_.find(chip);
    return found == names_.capability_by_chip_.end() ? std::nullopt : std::optional(found->second);
  }

  GpuMeanings ArchitectureNamed(const std::string& word) const {
    GpuMeanings meanings;
    for (const GpuKind& kind : names_.catalog_->gpus) {
      if (!word.empty() && absl::EqualsIgnoreCase(kind.architecture, word == "lovelace" ? "ada" : word))
        meanings.emplace(kind.capability, kind.names.empty() ? kind.architecture : kind.names.back());
    }
    return meanings;
  }

  std::optional<Name> ModelAt(std::size_t index) const {
    static const RE2 kSuffixed(R"(([a-z]*\d+)(tim?|super|ada|laptop|mobile|sxm\d?|pcie|nvl|[a-z]))");
    const std::string& word = TextAt(index);
    const std::string& next = Continues(index + 1) ? TextAt(index + 1) : "";
    Name name;
    name.first = index;
    name.end = index + 1;
    // These models are written as two words: "MX 150", "940 MX" and "Titan X".
    const bool may_join = word == "titan" ? IsTitanSuffix(next)
                                          : word == "mx" || next == "m" || next == "mx" ||
                                                (word.size() == 1 && absl::ascii_isalpha(word.front()));
    if (may_join && !next.empty() && IsModel(word + next)) {
      name.model = word + next;
      ++name.end;
    } else if (IsModel(word)) {
      name.model = word;
    } else if (!RE2::FullMatch(word, kSuffixed, &name.model, &name.suffix) || !IsModel(name.model)) {
      return std::nullopt;
    }
    return name;
  }

  // Consumes `word` if it helps to tell which of `cards` is meant.
  bool ConsumeTrait(const std::string& word, const std::vector<Card>& cards, Name& name) const {
    const std::optional<int> chip = ChipNamed(word);
    if (chip && absl::c_any_of(cards, [&](const Card& card) { return card.capability == chip; })) {
      name.chip = chip;
    } else if (IsLaptop(word)) {
      name.laptop = true;
    } else if (word == "ti" || word == "super") {
      name.branded = true;
    } else {
      return false;
    }
    return true;
  }

  void ConsumeWordsBefore(const std::vector<Card>& cards, Name& name) const {
    for (; name.first > cards_end_ && Continues(name.first); --name.first) {
      const std::string& word = TextAt(name.first - 1);
      const GpuMeanings architecture = ArchitectureNamed(word);
      if (IsFamily(word)) {
        name.families.insert(word);
        name.branded |= word != "pro" && word != "fx";
      } else if (word == "nvidia") {
        name.branded = true;
      } else if (absl::c_any_of(cards, [&](const Card& card) { return architecture.contains(card.capability); })) {
        name.architecture = word;
      } else if (word != "corporation" && word != "r" && word != "tm" && !ConsumeTrait(word, cards, name)) {
        break;
      }
    }
  }

  void ConsumeWordsAfter(const std::vector<Card>& cards, Name& name) const {
    static const RE2 kEdition(
        R"(gpu|with|max|q|design|pcie?|nvl|sff|workstation|server|edition|generation|embedded|oem|lhr|d|mig|v\d|)"
        R"(sxm\d?|hbm\d\w?|g?ddr\d\w?|24|32|40|48|\d+g|[\d.g]+ ?[gm]i?b)");
    static const RE2 kAnotherCard(R"([a-z]+\d+|\d{4}\w*|\d+\.\d.*)");
    static const RE2 kMiningCard(R"(p10[246] (?:090|10[01]))");
    if (name.suffix == "ada") name.architecture = name.suffix;
    ConsumeTrait(name.suffix, cards, name);
    for (; Continues(name.end); ++name.end) {
      const Word& word = words_[name.end];
      const bool is_attached =
          (word.separator == "-" || word.separator == ".") && !RE2::FullMatch(word.text, kAnotherCard);
      if (!ArchitectureNamed(word.text).empty()) {
        name.architecture = word.text;
      } else if (!ConsumeTrait(word.text, cards, name) && !RE2::FullMatch(word.text, kEdition) &&
                 (!is_attached || IsFamily(word.text)) && !RE2::FullMatch(name.model + " " + word.text, kMiningCard)) {
        break;
      }
    }
  }

  // A bare number may be a capability, a clock rate or a driver's version.
  bool IsAnotherNumber(const Name& name, std::size_t index) const {
    static const RE2 kSmall(R"(1?\d?\d)");
    static const RE2 kUnit("[mg]hz|w|watts?|cores?|cuda");
    const std::string& before = name.first > 0 ? TextAt(name.first - 1) : "";
    return absl::ascii_isdigit(name.model.front()) &&
           (RE2::FullMatch(name.model, kSmall) || RE2::FullMatch(TextAt(index + 1), kUnit) || before == "driver" ||
            before == "version");
  }

  std::vector<Card> PossibleCards(const Name& name) const {
    // Alone, "Titan" may be any of them.
    if (name.model == "titan" && !name.families.contains("gtx")) {
      std::vector<Card> titans;
      for (const auto& [model, card] : names_.common_by_model_) {
        if (absl::StartsWith(model, name.families.contains("rtx") ? "titanrtx" : "titan")) titans.push_back(card);
      }
      return titans;
    }
    // A laptop's GPU can be another chip, with an M in its name.
    std::vector<Card> cards = names_.CardsOf(name.model + "m");
    const auto fits = [&](const Card& card) { return CouldBeCalled(card, name.families); };
    if (name.laptop && FilterIfAny(cards, fits)) return cards;
    cards = names_.CardsOf(name.model);
    // The families share their numbers, but seldom a model that starts with a letter.
    if (!FilterIfAny(cards, fits) && absl::ascii_isdigit(name.model.front())) cards.clear();
    return cards;
  }

  GpuMeanings MeaningsOf(const Name& name) const {
    std::vector<Card> cards = PossibleCards(name);
    if (cards.empty()) return {};
    GpuMeanings meanings = ArchitectureNamed(name.architecture);
    // A card of another architecture than the one named could mean either.
    if (FilterIfAny(cards, [&](const Card& card) { return meanings.contains(card.capability); })) meanings.clear();
    FilterIfAny(cards, [&](const Card& card) { return card.capability == name.chip; });
    FilterIfAny(cards, [&](const Card& card) { return absl::c_includes(card.families, name.families); });
    for (const Card& card : cards) {
      const bool is_superseded = absl::c_any_of(cards, [&](const Card& other) {
        return other.common && (other.families == card.families || absl::ascii_isalpha(name.model.front()));
      });
      if (card.common || !is_superseded) meanings.emplace(card.capability, card.name);
    }
    return meanings;
  }

  std::optional<GpuMention> CardAt(std::size_t index) {
    std::optional<Name> name = ModelAt(index);
    if (!name) return std::nullopt;
    const std::vector<Card> cards = names_.CardsOf(name->model);
    ConsumeWordsBefore(cards, *name);
    ConsumeWordsAfter(cards, *name);
    GpuMeanings meanings = MeaningsOf(*name);
    if (meanings.empty() || (!name->branded && (names_another_maker_ || IsAnotherNumber(*name, index))))
      return std::nullopt;
    cards_end_ = name->end;
    return GpuMention{words_[name->first].begin, words_[name->end - 1].end, GpuMention::Kind::kCard,
                      name->branded || name->chip.has_value(), std::move(meanings)};
  }

  std::optional<GpuMention> ChipOrArchitectureAt(std::size_t index) const {
    const Word& word = words_[index];
    if (const std::optional<int> chip = ChipNamed(word.text)) {
      const std::string& before = index > 0 ? TextAt(index - 1) : "";
      const bool branded = before == "nvidia" || before == "corporation" || IsFamily(TextAt(index + 1));
      return GpuMention{
          word.begin, word.end, GpuMention::Kind::kChip, branded, {{*chip, absl::AsciiStrToUpper(word.text)}}};
    }
    GpuMeanings meanings = ArchitectureNamed(word.text);
    if (meanings.empty()) return std::nullopt;
    return GpuMention{word.begin, word.end, GpuMention::Kind::kArchitecture, false, std::move(meanings)};
  }

  const GpuNames& names_;
  const std::vector<Word> words_;
  bool names_another_maker_ = false;
  // The index of the first word after the last card's name.
  std::size_t cards_end_ = 0;
};

absl::StatusOr<GpuNames> GpuNames::Load(const Catalog& catalog) {
  static const absl::StatusOr<Table> kTable = Table::Read();
  if (!kTable.ok()) return absl::InternalError(kTable.status().message());
  return GpuNames(catalog, *kTable);
}

GpuNames::GpuNames(const Catalog& catalog, const Table& table) : catalog_(&catalog), table_(&table) {
  for (const GpuKind& kind : catalog.gpus) {
    for (const std::string& chip : kind.chips) capability_by_chip_[LowerAndTrim(chip)] = kind.capability;
    for (const std::string& name : kind.names) {
      auto [model, card] = ParseCardName(name);
      card.capability = kind.capability;
      card.common = true;
      if (!model.empty()) common_by_model_.emplace(std::move(model), std::move(card));
    }
  }
}

std::vector<Card> GpuNames::CardsOf(const std::string& model) const {
  std::vector<Card> cards;
  for (auto [entry, end] = common_by_model_.equal_range(model); entry != end; ++entry) cards.push_back(entry->second);
  for (auto [entry, end] = table_->cards.equal_range(model); entry != end; ++entry) {
    const auto& [card, chip] = entry->second;
    if (const auto found = capability_by_chip_.find(chip); found != capability_by_chip_.end())
      cards.emplace_back(card).capability = found->second;
  }
  return cards;
}

std::vector<GpuMention> GpuNames::Find(absl::string_view text) const { return Finder(*this, text).Find(); }

GpuMeanings GpuNames::Lookup(absl::string_view name) const {
  GpuMeanings meanings;
  for (GpuMention& mention : Find(name)) {
    if (mention.kind == GpuMention::Kind::kChip) return mention.meanings;
    meanings.merge(mention.meanings);
  }
  return meanings;
}

std::optional<int> GpuNames::CapabilityOfDevice(const std::string& id) const {
  const auto chip = table_->chip_by_device.find(id);
  const auto found =
      chip == table_->chip_by_device.end() ? capability_by_chip_.end() : capability_by_chip_.find(chip->second);
  return found == capability_by_chip_.end() ? std::nullopt : std::optional(found->second);
}

std::string FormatMeanings(const GpuMeanings& meanings) {
  std::vector<std::string> words;
  words.reserve(meanings.size());
  for (const auto& [number, gpu] : meanings) words.push_back(absl::StrCat(Capability{number}.Dotted(), " (", gpu, ")"));
  return JoinWithAnd(words, "or");
}

}  // namespace wheelfarm
