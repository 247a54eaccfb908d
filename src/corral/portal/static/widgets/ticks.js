// The bar that shows while jobs are ticked, and the box that ticks them all.
export default function ticks(bar) {
  const form = bar.closest("form");
  const boxes = () => [...form.querySelectorAll("[name=job]")];

  function show() {
    const ticked = boxes().filter((box) => box.checked);
    const count = `${ticked.length} job${ticked.length === 1 ? "" : "s"}`;
    bar.hidden = !ticked.length;
    bar.querySelector("[role=status]").textContent = `${count} ticked`;
    form.dataset.ask = `Stop ${count}?\n${ticked.map((box) => box.value).join(", ")}`;
    const all = form.querySelector("[data-all]");
    if (!all) return;
    all.disabled = !boxes().length;
    all.checked = ticked.length > 0 && ticked.length === boxes().length;
    all.indeterminate = ticked.length > 0 && !all.checked;
  }

  form.addEventListener("change", ({ target }) => {
    if (target.matches("[data-all]")) for (const box of boxes()) box.checked = target.checked;
    show();
  });
  form.addEventListener("done", show);
  document.addEventListener("refreshed", show);
  show();
}
