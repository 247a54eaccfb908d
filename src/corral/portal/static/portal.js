// What every page starts.
import "./forms.js";
import { enliven, follow } from "./live.js";
import { showKeptNotice } from "./notices.js";
import { dropPlantedCookies } from "./planted.js";
import { signInAgain, token } from "./session.js";

const page = document.documentElement.dataset;

document.getElementById("theme")?.addEventListener("click", () => {
  localStorage.setItem("corral.theme", (page.theme = page.theme === "dark" ? "light" : "dark"));
  document.dispatchEvent(new Event("themed"));
});

if (!dropPlantedCookies()) {
  enliven();
  showKeptNotice();
  if (page.user && !token()) signInAgain();
  else if (page.user) follow();
}
