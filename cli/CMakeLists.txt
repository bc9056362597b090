add_executable(wheelfarm
  admin_commands.cc
  farm_access.cc
  farm_client.cc
  job_commands.cc
  list_commands.cc
  local_commands.cc
  log_printer.cc
  main.cc
  matrix.cc
  planner.cc
  private_farm.cc
  progress_display.cc
  render.cc
  render_plan.cc
  request_reader.cc
  shared_daemon.cc
  submit_commands.cc
  user_files.cc
  user_settings.cc
  wheel_commands.cc)
wheelfarm_sees(wheelfarm cli)
target_link_libraries(wheelfarm PRIVATE wheelfarm_rpc CLI11::CLI11)
