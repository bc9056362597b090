// The commands about the lab's named machines: machine, order and coverage.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_machines.h"
#include "cli/request/request_reader.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format_wheelhouse.h"

namespace wheelfarm {
namespace {

struct MachineAddFlags {
  std::string name;
  std::string profile = "this-machine";
  std::vector<std::string> groups;

  void Declare(CLI::App& app) {
    AddPositional(app, "NAME", name, "The machine's name. Adding a name again replaces its profile and its groups");
    app.add_option("FILE", profile, "Its profile, or a description in words (default: this machine)")->type_name("");
    app.add_option("--group", groups, "A group that it belongs to")
        ->type_name("NAME")
        ->delimiter(',')
        ->allow_extra_args(false);
  }
};

absl::Status RunMachineAdd(const MachineAddFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::NamedMachine machine;
  machine.set_name(PrintableLine(flags.name));
  for (const std::string& group : flags.groups) machine.add_groups(PrintableLine(group));
  ASSIGN_OR_RETURN(*machine.mutable_profile(), RequestReader().ReadMachine(flags.profile));
  ASSIGN_OR_RETURN(machine, farm.client().AddMachine(machine));
  farm.AdaptInstallLine(machine);
  std::string text = PrintableLine(absl::StrCat(machine.name(), ": ", FormatProfileSummary(machine.profile()))) + "\n";
  if (!machine.pip_command().empty()) text += PrintableLine(machine.pip_command()) + "\n";
  printer.Print(machine, text);
  return absl::OkStatus();
}

struct MachineListFlags {
  std::string name;

  void Declare(CLI::App& app) { app.add_option("NAME", name, "Only this machine, or this group")->type_name(""); }
};

absl::Status RunMachineList(const MachineListFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::ListMachinesRequest request;
  request.set_name(PrintableLine(flags.name));
  ASSIGN_OR_RETURN(v1::ListMachinesResponse response, farm.client().ListMachines(request));
  for (v1::NamedMachine& machine : *response.mutable_machines()) farm.AdaptInstallLine(machine);
  printer.PrintList(response, response.machines_size(), FormatMachineTable(response),
                    "no machines; 'wheelfarm machine add NAME' adds one");
  return absl::OkStatus();
}

struct RemoveFlags {
  std::string name;

  void Declare(CLI::App& app) { AddPositional(app, "NAME", name, "Its name"); }
  v1::RemoveRequest MakeRequest() const {
    v1::RemoveRequest request;
    request.set_name(PrintableLine(name));
    return request;
  }
};

absl::Status RunMachineRemove(const RemoveFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::NamedMachine machine, farm.client().RemoveMachine(flags.MakeRequest()));
  printer.Print(machine, PrintableLine("removed " + machine.name() + " and its index; its wheels stay") + "\n");
  return absl::OkStatus();
}

void AddReleasesFlag(CLI::App& app, std::vector<std::string>& releases, const char* help) {
  app.add_option("--tf", releases, help)->type_name("LIST")->allow_extra_args(false);
}

struct OrderAddFlags {
  std::string name;
  std::vector<std::string> releases;
  std::vector<std::string> machines;
  RequestArgs settings;
  bool always_build = false;

  void Declare(CLI::App& app) {
    AddPositional(app, "NAME", name,
                  "The order's name. Adding a name again replaces the order, and retries what failed");
    AddReleasesFlag(app, releases, "Releases, series or ranges of series, or latest (default: latest)");
    app.add_option("--for", machines, "Named machines or groups (default: every machine, also later ones)")
        ->type_name("LIST")
        ->delimiter(',')
        ->allow_extra_args(false);
    app.add_flag("--always-build", always_build, "Build even where the official wheel will do");
    AddSampleFlag(app, settings);
    for (const RequestFlag& flag : kRequestFlags) {
      const absl::string_view own = flag.name;
      if ((flag.is_filter && own != "tf") || own == "config" || own == "feature") AddRequestFlag(app, flag, settings);
    }
  }
};

absl::Status RunOrderAdd(const OrderAddFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  if (farm.is_private()) {
    return absl::UnavailableError(
        "a standing order needs a coordinator that keeps running; run 'wheelfarm login', or set WHEELFARM_COORDINATOR");
  }
  v1::Order order;
  order.set_name(PrintableLine(flags.name));
  for (const std::string& release : flags.releases) order.add_releases(PrintableLine(release));
  if (order.releases().empty()) order.add_releases("latest");
  ASSIGN_OR_RETURN(*order.mutable_request(), RequestReader().Read(flags.settings));
  for (const std::string& name : flags.machines) order.mutable_request()->add_machine_names(PrintableLine(name));
  order.set_always_build(flags.always_build);
  ASSIGN_OR_RETURN(order, farm.client().AddOrder(order));
  printer.Print(order, PrintableLine(absl::StrCat(order.name(), ": ", FormatOrder(order))) + "\n");
  std::cerr << "the farm builds what is lacking, at low priority; 'wheelfarm coverage' shows how far it has got\n";
  return absl::OkStatus();
}

absl::Status RunOrderList(const NoFlags& /*flags*/, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::ListOrdersResponse response, farm.client().ListOrders());
  printer.PrintList(response, response.orders_size(), FormatOrderTable(response),
                    "no orders; 'wheelfarm order add NAME' adds one");
  return absl::OkStatus();
}

absl::Status RunOrderRemove(const RemoveFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::Order order, farm.client().RemoveOrder(flags.MakeRequest()));
  printer.Print(order, PrintableLine("removed the order " + order.name() + "; its wheels stay") + "\n");
  return absl::OkStatus();
}

struct CoverageFlags {
  MachineListFlags machines;
  std::vector<std::string> releases;

  void Declare(CLI::App& app) {
    machines.Declare(app);
    AddReleasesFlag(app, releases, "The releases to show (default: the ordered ones)");
  }
};

absl::Status RunCoverage(const CoverageFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::CoverageRequest request;
  request.set_name(PrintableLine(flags.machines.name));
  for (const std::string& release : flags.releases) request.add_releases(PrintableLine(release));
  ASSIGN_OR_RETURN(const v1::Coverage table, farm.client().GetCoverage(request));
  printer.PrintList(table, table.rows_size(), FormatCoverage(table),
                    "no machines; 'wheelfarm machine add NAME' adds one");
  return absl::OkStatus();
}

}  // namespace

void AddMachineCommands(const CommandGroup& group) {
  const CommandGroup machine =
      group.AddGroup("machine", "Name the lab's machines, each of which gets its own pip index", "machine list");
  machine.Add("add", RunMachineAdd, "Add a machine, or replace its profile",
              "machine add node7 node7.toml --group cluster");
  machine.Add("list", RunMachineList, "List the machines and their indexes", "machine list");
  machine.Add("remove", RunMachineRemove, "Remove a machine and its index, but no wheel", "machine remove node7");

  const CommandGroup order =
      group.AddGroup("order", "Have the farm keep the machines supplied with some releases", "order list");
  order.Add("add", RunOrderAdd, "Add a standing order, or replace it",
            "order add current --tf latest,2.15 --for cluster");
  order.Add("list", RunOrderList, "List the standing orders", "order list");
  order.Add("remove", RunOrderRemove, "Remove a standing order, and cancel the jobs that only it wanted",
            "order remove current");

  group.Add("coverage", RunCoverage, "Show which machine has a wheel of which release, and why the others have none",
            "coverage cluster --tf 2.18-2.20");
}

}  // namespace wheelfarm
