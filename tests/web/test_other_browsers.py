"""A tour of the page in Firefox and WebKit. Playwright drives only its own builds of those two, so this uses WebDriver."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests import files
from tests.web.steps import stored
from tests.web.test_timeline import fill
from tests.web.test_viewer import memo

NOTE_ERRORS = "window.faults = []; for (const kind of ['error', 'unhandledrejection', 'securitypolicyviolation']) addEventListener(kind, (event) => faults.push(event.message ?? event.violatedDirective ?? String(event.reason)))"


def needed(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"Needs `{names[0]}` on PATH")
    return found


def firefox(_):
    options = webdriver.FirefoxOptions()
    options.binary_location = needed("firefox-esr", "firefox")
    options.add_argument("-headless")
    options.set_preference("network.proxy.type", 0)
    return webdriver.Firefox(options, webdriver.FirefoxService(needed("geckodriver")))


def webkit(stack):
    driver = needed("WebKitWebDriver")
    screen = stack.enter_context(
        subprocess.Popen(
            [needed("Xvfb"), "-displayfd", "1", "-screen", "0", "1280x900x24"],
            stdout=subprocess.PIPE,
            text=True,
        )
    )
    stack.callback(screen.terminate)
    variables = os.environ | {
        "DISPLAY": f":{screen.stdout.readline().strip()}",
        "GIO_USE_PROXY_RESOLVER": "dummy",
    }
    return webdriver.WebKitGTK(
        webdriver.WebKitGTKOptions(), webdriver.WebKitGTKService(driver, env=variables)
    )


class Visitor:
    def __init__(self, driver):
        self.driver = driver
        self._wait = WebDriverWait(driver, 60, 0.05, (NoSuchElementException, StaleElementReferenceException))

    def see(self, selector, text=""):
        def found(driver):
            shown = (
                each
                for each in driver.find_elements(By.CSS_SELECTOR, selector)
                if text in each.get_property("textContent")
            )
            return next(shown, None)

        return self._wait.until(found, f"No {selector} with {text!r}")

    def click(self, selector, text=""):
        self._wait.until(lambda _: self.see(selector, text).click() or True)

    def until(self, script):
        self._wait.until(lambda driver: driver.execute_script(f"return {script}"), script)

    def search(self, words):
        self.see("#query").clear()
        self.see("#query").send_keys(words, Keys.ENTER)


@pytest.fixture(params=[firefox, webkit])
def visitor(request, start_server):
    with ExitStack() as stack:
        driver = request.param(stack)
        stack.callback(driver.quit)
        driver.set_window_size(1200, 850)
        yield Visitor(driver)


def test_a_household_signs_in_browses_searches_and_keeps_files(visitor, start_server, tmp_path):
    server, driver = start_server(api_key="main"), visitor.driver
    fill(server, 20)
    pdf = stored(
        "manual.pdf", files.text_pdf("Unpacking", "The new gasket costs four pounds."), people=["Anna"]
    )
    server.add("c", stored("a.jpg", date="2026"), stored("b.jpg", date="2025"), pdf, memo())
    made = server.ok("POST", "/keys", {"name": "Phone", "collections": ["c"], "write": True, "link": True})
    driver.get(f"{server.url}/#sign-in={made['link']['code']}")
    visitor.click("button", "Sign in")
    visitor.until("document.querySelector('.tile img')?.naturalWidth === 256")
    driver.execute_script(NOTE_ERRORS)

    visitor.click(".tile > a")
    visitor.see("#detail button").send_keys(Keys.ARROW_RIGHT)
    visitor.until("document.querySelector('.stage [alt=\"b.jpg\"]')?.naturalWidth === 32")
    visitor.click("[aria-label=Edit]:enabled")
    visitor.see(".editor input").send_keys("Tabby")
    driver.execute_script("history.back()")
    visitor.click("#question button", "Keep")
    visitor.click(".editor button", "Save")
    visitor.see("#detail-title", "Tabby")
    visitor.click("#detail [aria-label=Close]")
    visitor.until("!document.querySelector('dialog')")
    visitor.see(".scrubber").send_keys(Keys.END)
    visitor.see(".tile", "manual.pdf")
    visitor.until("document.querySelectorAll('.tile').length < 150")

    visitor.search("which new gasket?")
    visitor.click(".answer ol a", "manual.pdf")
    visitor.see(".page-picture mark")
    visitor.click("#detail [aria-label=Close]")
    visitor.until("!document.querySelector('dialog')")
    visitor.search("memo gasket")
    visitor.click(".hit a", "memo")
    visitor.see(".transcript [aria-current]", "a new gasket")
    visitor.click("#detail [aria-label=Close]")
    visitor.until("!document.querySelector('dialog')")
    visitor.see("#query").clear()
    visitor.see("#query").send_keys("ann")
    visitor.click("[role=option]", "Anna")
    visitor.see("[role=status]", "1 file")

    visitor.click("button", "Select")
    visitor.click(".tile > a")
    visitor.click(".selection button", "Delete")
    visitor.click(".toast button", "Undo")
    visitor.click("nav a", "Add")
    (large := tmp_path / "long.wav").write_bytes(files.recording(files.tones(300, seconds=150)))
    driver.execute_script("arguments[0].hidden = false", chooser := visitor.see("#files"))
    chooser.send_keys(str(large))
    visitor.see("#upload-count", "1 added")
    for view, sign in {"Library": ".shelves", "Activity": ".card"}.items():
        visitor.click("nav a", view)
        visitor.see(sign)
    assert driver.execute_script("return faults") == []
    found = server.items("c")
    assert (found["b.jpg"]["title"], "manual.pdf" in found) == ("Tabby", True)
