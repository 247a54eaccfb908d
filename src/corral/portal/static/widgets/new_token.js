// Shows a new token once. It comes only in the answer to its form, and is in no page.
export default function (dialog) {
  const [text, copy] = [dialog.querySelector("textarea"), dialog.querySelector("[type=button]")];
  document.getElementById("new-token").addEventListener("done", ({ detail }) => {
    text.value = detail.secret;
    copy.textContent = "Copy";
    dialog.showModal();
    text.select();
  });
  copy.onclick = () => {
    text.select();
    if (document.execCommand("copy")) copy.textContent = "Copied"; // navigator.clipboard needs https
  };
  dialog.onclose = () => (text.value = "");
}
