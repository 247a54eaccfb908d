// A search form that applies a choice at once, and keeps empty fields out of the URL.
export default function filters(form) {
  let typing = false; // arrow keys change a closed list at each step
  form.addEventListener("keydown", ({ key }) => (typing = key !== "Enter"));
  form.addEventListener("pointerdown", () => (typing = false));
  form.addEventListener("change", ({ target }) => target.matches("select") && !typing && form.requestSubmit());
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}
