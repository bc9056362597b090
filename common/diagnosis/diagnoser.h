// Says why a build failed, from its log.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "common/diagnosis/line_splitter.h"
#include "common/diagnosis/rules.h"

namespace wheelfarm {

struct DecidingLine {
  int64_t number;    // From 1.
  std::string text;  // Printable UTF-8 of at most about 400 bytes, cut so that it shows the part that matched.
};

struct Diagnosis {
  std::string cause;  // Such as "disk-full", or "unknown".
  std::string retry;  // "same", "fewer-jobs", "elsewhere" or "no".
  std::string summary;
  std::string fix;
  // In the log's order. For "unknown", the first errors or else the last line. Empty only for a blank log.
  std::vector<DecidingLine> lines;
};

// Reads one log of any size in constant memory. Of the rules that apply, the one of the highest rank decides, and of
// equals the one that applied first.
class Diagnoser {
 public:
  // `rules` must outlive it.
  explicit Diagnoser(const DiagnosisRules& rules);
  Diagnoser(const Diagnoser&) = delete;
  Diagnoser& operator=(const Diagnoser&) = delete;

  // Pieces may be cut anywhere.
  void Read(absl::string_view piece) { splitter_.Read(piece); }
  Diagnosis Finish();

 private:
  struct Evidence {
    std::vector<DecidingLine> lines;
    LineDetails details;
  };
  // What one command of the log has shown.
  struct Findings {
    int rule = -1;  // The best so far.
    Evidence evidence;
    std::map<int, std::deque<Evidence>> earlier_lines;  // By rule, the newest first.
    std::vector<DecidingLine> errors;

    bool empty() const { return rule < 0 && errors.empty(); }
  };

  void ReadLine(const LogLine& line);
  bool CouldMatter(const LinePattern& pattern, absl::string_view line) const;
  bool Admits(const LinePattern& pattern, const std::string& stripped, bool noise) const;
  void Record(const LinePattern& pattern, Evidence found);
  void Apply(int rule, Evidence found);

  const DiagnosisRules& rules_;
  LineSplitter splitter_;
  Findings current_;
  Findings previous_;  // Of the last command that showed anything, in case the current one shows nothing.
  bool succeeded_ = false;
  std::string straight_;         // Reused for each line.
  DecidingLine last_line_ = {};  // Only its start.
};

}  // namespace wheelfarm
