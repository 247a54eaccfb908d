// One dialog serves all nodes: the button that opens it says which.
export default function (widget) {
  document.addEventListener("click", ({ target }) => {
    const node = target.closest("[data-opens=drain]")?.value;
    if (!node) return;
    widget.querySelector("[name=node]").value = node;
    widget.querySelector("h2").textContent = `Drain ${node}`;
    widget.querySelector("[role=alert]").hidden = true;
  });
}
