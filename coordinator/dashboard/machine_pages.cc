// The table of machines against releases, and the forms that change machines and orders.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/base/text.h"
#include "common/format/format_wheelhouse.h"
#include "common/machine/profile.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

constexpr int kMachinesPerPage = 100;

// Splits a field that lists several names.
std::vector<std::string> WordsOfField(const WebCall& call, const char* name) {
  return absl::StrSplit(PrintableLine(FieldValue(call.fields, name)), absl::ByAnyChar(", "), absl::SkipWhitespace());
}

View CoverageCellView(const v1::Coverage::Cell& cell) {
  const bool is_served = cell.state() == v1::Coverage::Cell::SERVED;
  return {{"state", FormatCoverageState(cell.state())},
          {"version", cell.version()},
          {"detail", Capitalize(WithFormLabels(cell.detail()))},
          {"command", cell.pip_command()},
          {"link", is_served            ? "wheels/" + cell.wheel_id()
                   : cell.job_id() != 0 ? absl::StrCat("jobs/", cell.job_id())
                                        : ""}};
}

absl::Status AddCoverage(const MachinePages& pages, const WebCall& call, const HttpFields& query, View& view) {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::CoverageRequest>(WithoutPaging(query), pages.catalog));
  ASSIGN_OR_RETURN(const int64_t skipped, IntegerField(query, "page_token", 0));
  const std::shared_ptr<const Lab> lab = pages.lab.Get();
  ASSIGN_OR_RETURN(const v1::Coverage table, pages.coverage.Get(call.caller, request));
  const int first = static_cast<int>(std::clamp<int64_t>(skipped, 0, table.rows_size()));
  const int end = std::min(table.rows_size(), first + kMachinesPerPage);
  for (int index = first; index < end; ++index) {
    const v1::Coverage::Row& row = table.rows(index);
    const auto machine = lab->machines.find(row.machine());
    if (machine == lab->machines.end()) continue;
    Views cells;
    for (const v1::Coverage::Cell& cell : row.cells()) cells.push_back(CoverageCellView(cell));
    view["machines"].list.push_back({{"name", row.machine()},
                                     {"groups", Texts(machine->second.record.groups())},
                                     {"summary", FormatProfileSummary(machine->second.record.profile())},
                                     {"cells", cells}});
  }
  view["columns"] = Texts(table.columns());
  view["has_machines"] = first < end;
  AddPaging(query, end < table.rows_size() ? absl::StrCat(end) : "", view);
  const std::string name = LowerAndTrim(request.name());
  view["chosen"] = name;
  view["install"] = Views{View{{"command", pages.lab.PipCommand(name.empty() ? "NAME" : name)}}};
  return absl::OkStatus();
}

// If a form was refused, `form` is its name and `refusal` says why. The page then keeps what was typed.
absl::StatusOr<HttpResponse> ShowMachines(const MachinePages& pages, const WebCall& call, const std::string& form,
                                          const absl::Status& refusal) {
  View view = {{"is_live", refusal.ok()}};
  const absl::Status listed = AddCoverage(pages, call, refusal.ok() ? call.fields : HttpFields(), view);
  view["problem"] = Capitalize(std::string(listed.message()));
  view[form + "_problem"] = Capitalize(WithFormLabels(PrintableLine(refusal.message())));
  const v1::ListOrdersResponse orders = pages.lab.ListOrders();
  for (const v1::Order& order : orders.orders())
    view["orders"].list.push_back({{"name", order.name()}, {"flags", FormatOrder(order)}});
  AddTyped(call.fields, view);
  ASSIGN_OR_RETURN(HttpResponse page, pages.frame.Show(call, "machines", "Machines", std::move(view)));
  page.status = HttpStatusFor(refusal.code());
  return page;
}

absl::StatusOr<v1::NamedMachine> AddMachineFromForm(const MachinePages& pages, const WebCall& call) {
  v1::NamedMachine machine;
  machine.set_name(PrintableLine(FieldValue(call.fields, "machine_name")));
  for (const std::string& group : WordsOfField(call, "groups")) machine.add_groups(group);
  ASSIGN_OR_RETURN(*machine.mutable_profile(), ParseProfile(DecodeTextFile(FieldValue(call.fields, "profile")),
                                                            "the machine's text", pages.catalog));
  return pages.lab.AddMachine(call.caller, machine);
}

v1::RemoveRequest RemovalFromForm(const WebCall& call) {
  v1::RemoveRequest request;
  request.set_name(PrintableLine(FieldValue(call.fields, "name")));
  return request;
}

}  // namespace

absl::StatusOr<HttpResponse> MachinePages::Show(const WebCall& call) const {
  return ShowMachines(*this, call, "", absl::OkStatus());
}

absl::StatusOr<HttpResponse> MachinePages::AddMachine(const WebCall& call) const {
  const absl::StatusOr<v1::NamedMachine> added = AddMachineFromForm(*this, call);
  if (!added.ok()) return ShowMachines(*this, call, "machine", added.status());
  return GoTo(call, "machines" + QueryOf({{"name", added->name()}}));
}

absl::StatusOr<HttpResponse> MachinePages::RemoveMachine(const WebCall& call) const {
  RETURN_IF_ERROR(lab.RemoveMachine(call.caller, RemovalFromForm(call)).status());
  return GoTo(call, "machines");
}

absl::StatusOr<HttpResponse> MachinePages::AddOrder(const WebCall& call) const {
  v1::Order order;
  order.set_name(PrintableLine(FieldValue(call.fields, "order_name")));
  order.add_releases(PrintableLine(FieldValue(call.fields, "order_releases")));
  for (const std::string& name : WordsOfField(call, "order_machines")) order.mutable_request()->add_machine_names(name);
  order.mutable_request()->set_python(PrintableLine(FieldValue(call.fields, "python")));
  order.mutable_request()->set_sample(!FieldValue(call.fields, "sample").empty());
  order.set_always_build(!FieldValue(call.fields, "always_build").empty());
  const absl::Status added = lab.AddOrder(call.caller, order).status();
  return added.ok() ? GoTo(call, "machines") : ShowMachines(*this, call, "order", added);
}

absl::StatusOr<HttpResponse> MachinePages::RemoveOrder(const WebCall& call) const {
  RETURN_IF_ERROR(lab.RemoveOrder(call.caller, RemovalFromForm(call)).status());
  return GoTo(call, "machines");
}

}  // namespace wheelfarm
