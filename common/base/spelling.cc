#include "common/base/spelling.h"

#include <algorithm>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxWord = 40;

// Returns how many letters must be inserted, deleted, changed or swapped with the next to turn `from` into `to`.
std::size_t Slips(const std::string& from, const std::string& to) {
  std::vector<std::vector<std::size_t>> slips(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      std::size_t& fewest = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      fewest = std::min({slips[i - 1][j], slips[i][j - 1], slips[i - 1][j - 1]}) + 1;
      if (from[i - 1] == to[j - 1]) fewest = slips[i - 1][j - 1];
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        fewest = std::min(fewest, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::string NearestSpelling(absl::string_view typed, const std::vector<std::string>& choices) {
  const std::string word = LowerAndTrim(typed);
  if (word.size() > kMaxWord) return "";
  std::string nearest;
  std::size_t fewest = word.size() < 6 ? 2 : 3;
  for (const std::string& choice : choices) {
    const bool shares_start = word.size() >= 3 && (choice.starts_with(word) || word.starts_with(choice));
    const std::size_t slips = std::min(Slips(word, choice), shares_start ? 1 : fewest);
    if (slips >= fewest) continue;
    fewest = slips;
    nearest = choice;
  }
  return nearest;
}

}  // namespace wheelfarm
