#include "cli/output/format_machines.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

#include "common/format/format.h"
#include "common/format/format_wheelhouse.h"

namespace wheelfarm {

std::string FormatMachineTable(const v1::ListMachinesResponse& response) {
  std::vector<TableRow> rows = {{"MACHINE", "GROUPS", "PROFILE", "INDEX"}};
  for (const v1::NamedMachine& machine : response.machines()) {
    rows.push_back({machine.name(), absl::StrJoin(machine.groups(), ","), FormatProfileSummary(machine.profile()),
                    machine.index_url()});
  }
  return FormatTable(rows);
}

std::string FormatOrderTable(const v1::ListOrdersResponse& response) {
  std::vector<TableRow> rows = {{"ORDER", "FLAGS"}};
  for (const v1::Order& order : response.orders()) rows.push_back({order.name(), FormatOrder(order)});
  return FormatTable(rows);
}

std::string FormatCoverage(const v1::Coverage& table) {
  std::vector<TableRow> rows = {{"MACHINE"}};
  rows[0].insert(rows[0].end(), table.columns().begin(), table.columns().end());
  std::vector<TableRow> notes;
  std::map<std::string, std::string> mark_by_note;
  for (const v1::Coverage::Row& row : table.rows()) {
    rows.push_back({row.machine()});
    for (const v1::Coverage::Cell& cell : row.cells()) {
      std::string text = FormatCoverageState(cell.state());
      if (!cell.version().empty()) absl::StrAppend(&text, ": ", cell.version());
      if (const std::string note = cell.detail() + cell.pip_command(); !note.empty()) {
        const auto [mark, is_new] = mark_by_note.try_emplace(note, absl::StrCat("[", notes.size() + 1, "]"));
        if (is_new) notes.push_back({mark->second, note});
        absl::StrAppend(&text, " ", mark->second);
      }
      rows.back().push_back(std::move(text));
    }
  }
  return absl::StrCat(FormatTable(rows), notes.empty() ? "" : "\n", FormatTable(notes));
}

}  // namespace wheelfarm
