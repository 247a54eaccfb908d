// Asks for a link into a job's port, and follows it.
import { cameByClick } from "../arrival.js";
import { call } from "../session.js";

export default function (widget) {
  const [button, alert] = [widget.querySelector("button"), widget.querySelector("[role=alert]")];
  button.onclick = async () => {
    try {
      location.replace((await (await call(location.href, { method: "POST" })).json()).go);
    } catch (error) {
      Object.assign(alert, { textContent: error.message, hidden: false });
    }
  };
  if (cameByClick()) button.click();
}
