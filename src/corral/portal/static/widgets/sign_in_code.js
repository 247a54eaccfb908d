// Signs in with the code in the URL's fragment, which no proxy's log gets to see.
export default function (form) {
  const [waiting, choice, ways] = [form.querySelector("[role=status]"), form.querySelector(".row"), document.getElementById("ways")];

  function redeem() {
    const code = new URLSearchParams(location.hash.slice(1)).get("code");
    if (!code) return;
    history.replaceState(null, "", location.pathname + location.search);
    form.elements.code.value = code;
    form.hidden = waiting.hidden = false;
    ways.hidden = choice.hidden = form.querySelector("[role=alert]").hidden = true;
    form.requestSubmit();
  }

  form.addEventListener("refused", ({ detail: { status } }) => {
    waiting.hidden = true;
    (status === 409 ? choice : ways).hidden = false; // 409: the browser is signed in as another user
  });
  addEventListener("hashchange", redeem);
  redeem();
}
