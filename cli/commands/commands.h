// Each function here adds one group of commands to the command line. A group's source file has, for each command, a
// struct that declares its flags and a Run function that does its work.
#pragma once

#include "cli/commands/command_line.h"

namespace wheelfarm {

// Adds build and submit.
void AddBuildCommands(const CommandGroup& group);

// Adds jobs, batches, status, wait, logs, cancel, retry and share.
void AddJobCommands(const CommandGroup& group);

// Adds wheels, rebuild, get and import.
void AddWheelCommands(const CommandGroup& group);

// Adds plan, probe, explain, inspect, compare and doctor, which work without a farm.
void AddLocalCommands(const CommandGroup& group);

// Adds the groups machine and order, and coverage.
void AddMachineCommands(const CommandGroup& group);

// Adds downloads and usage.
void AddUsageCommands(const CommandGroup& group);

// Adds workers and layers.
void AddFarmListings(const CommandGroup& group);

// Adds login, logout and completion.
void AddSetupCommands(const CommandGroup& group);

// Adds purge, qualify and drain.
void AddOperatorCommands(const CommandGroup& group);

// Adds token, revoke, tokens, audit and certs.
void AddAccessCommands(const CommandGroup& group);

// Adds pin, yank, gc, fsck, backup and restore.
void AddStorageCommands(const CommandGroup& group);

}  // namespace wheelfarm
