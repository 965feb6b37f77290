// The browser's side of bridge.py.

const page = document.documentElement
const PAUSE = 350 // milliseconds between changes of the address, since browsers drop those that come faster
const example = (address) => new URLSearchParams(address).get("example")

function connect(doc) {
  const line = (name) => doc.get_model_by_name(name)
  const hear = (name, action) => line(name).properties.value.change.connect(() => action(line(name).value))
  let count = 0 // makes each message differ from the last
  const say = (name, ...parts) => {
    if (page.dataset.state == "lost") return location.reload()
    page.dataset.state = "working"
    line(name).value = JSON.stringify([...parts, ++count])
  }

  let timer, last = 0
  const keep = (address) => {
    const before = example(location.hash.slice(1))
    history[before && before != example(address) ? "pushState" : "replaceState"](null, "", `#${address}`)
    last = Date.now()
  }
  const shelve = (address) => sessionStorage.setItem(example(address), address)
  hear("address", (address) => {
    shelve(address)
    clearTimeout(timer)
    timer = setTimeout(keep, Math.max(last + PAUSE - Date.now(), 0), address)
  })
  hear("shelf", shelve)
  hear("state", (state) => page.dataset.state = state)

  const open = () => {
    clearTimeout(timer)
    say("opened", location.hash.slice(1), Object.keys(sessionStorage).sort().map((name) => sessionStorage[name]))
  }
  addEventListener("hashchange", open)
  open()

  addEventListener("input", (event) => {
    const input = event.composedPath()[0], file = input.files?.[0], reader = new FileReader()
    if (!file) return
    if (file.size > LARGEST_UPLOAD) {
      say("uploaded", file.name, null)
    } else {
      reader.onload = () => say("uploaded", file.name, reader.result.split("base64,")[1] ?? "")
      reader.readAsDataURL(file)
    }
    input.value = "" // or it would ignore the same file once that has been mended
  })

  doc.on_event("connection_lost", () => page.dataset.state = "lost")
}

addEventListener("click", async (event) => {
  const button = event.composedPath()[0]
  if (!button.classList?.contains("copy")) return
  await navigator.clipboard.writeText(button.parentElement.nextElementSibling.textContent)
  button.textContent = "Copied"
  setTimeout(() => button.textContent = "Copy", 1500)
})

// A page that the browser has kept has lost its session.
addEventListener("pageshow", (event) => event.persisted && location.reload())
document.querySelector("#lost button").addEventListener("click", () => location.reload())

const waiting = setInterval(() => {
  if (!window.Bokeh?.documents[0]?.is_idle) return
  clearInterval(waiting)
  connect(Bokeh.documents[0])
}, 20)
