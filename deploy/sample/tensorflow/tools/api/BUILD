exports_files(["create_python_api.py"])
