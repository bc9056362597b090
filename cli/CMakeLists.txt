add_executable(wheelfarm
  admin_commands.cc
  backup_commands.cc
  compare_command.cc
  farm_access.cc
  farm_client.cc
  inspect_command.cc
  job_commands.cc
  list_commands.cc
  local_commands.cc
  log_printer.cc
  main.cc
  matrix.cc
  planner.cc
  private_farm.cc
  progress_display.cc
  rebuild.cc
  render.cc
  render_plan.cc
  request_reader.cc
  shared_daemon.cc
  submit_commands.cc
  timed_wheel.cc
  user_files.cc
  user_settings.cc
  wheel_commands.cc)
wheelfarm_sees(wheelfarm cli)
target_link_libraries(wheelfarm PRIVATE wheelfarm_rpc CLI11::CLI11)
