"""Drives real Chromium as a person would."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import JavascriptException, NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness import wait_until


class Browser:
    def __init__(self, profile):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.accept_insecure_certs = True
        for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                     "disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server",
                     "host-resolver-rules=MAP *.lab.example 127.0.0.1", f"user-data-dir={profile}",
                     "window-size=1280,900", *(["no-sandbox"] if os.geteuid() == 0 else [])):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.open = self.driver.get
        self.run = self.driver.execute_script

    def close(self):
        self.driver.quit()

    def reset(self):
        """Replaces the tab with a new one, and forgets what the pages have stored."""
        old_tab, origin = self.driver.current_window_handle, self.run("return location.origin")
        self.driver.execute_cdp_cmd("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "all"})
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.driver.switch_to.new_window("tab")
        new_tab = self.driver.current_window_handle
        self.driver.switch_to.window(old_tab)
        self.driver.close()
        self.driver.switch_to.window(new_tab)

    def script_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]

    def find(self, selector):
        return wait_until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), selector)[0]

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    def text(self, selector="main"):
        with contextlib.suppress(JavascriptException, NoSuchElementException, StaleElementReferenceException):
            return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)
        return ""

    def wait_for_text(self, selector, text):
        with contextlib.suppress(AssertionError):
            return wait_until(lambda: text in self.text(selector), text)
        assert text in self.text(selector), self.text(selector)

    def click(self, label):
        path = f'(//button|//a|//summary)[normalize-space()="{label}"]'
        wait_until(lambda: self.driver.find_elements(By.XPATH, path), label)[0].click()

    def type(self, name, text):
        self.find(f"[name={name}]").send_keys(Keys.CONTROL, "a", Keys.NULL, text or Keys.DELETE)

    def paste(self, name, text):
        self.find(f"[name={name}]").click()
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def clipboard(self):
        self.run("document.body.append(Object.assign(document.createElement('textarea'), {id: 'pasted'}))")
        self.find("#pasted").send_keys(Keys.CONTROL, "v")
        return self.find("#pasted").get_property("value")

    def sign_in(self, token):
        self.click("Sign in")
        self.type("token", token + Keys.ENTER)
        self.find(".user")

    def resize(self, width, height=900, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
