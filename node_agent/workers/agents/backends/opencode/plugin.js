// Runs inside OpenCode, which has plugins where other agents have hook commands.
//
// It reports to our hook script in the shape of Claude Code's events. It also keeps the conversation
// as JSON lines, since OpenCode's own record is a database whose tables change between releases.
// The driver puts a constant SETUP above this text.

import { spawn } from "node:child_process"
import { appendFileSync, mkdirSync } from "node:fs"

// OpenCode waits out a rate limit by itself. A longer wait than this is left to the supervisor,
// which shows it and holds back new workers.
const LONGEST_RETRY_MS = 120_000

export const OrcaFleet = async ({ client }) => {
  const roots = new Map()
  const models = new Map()
  // Each update of a part repeats all of it, so this remembers what has been written.
  const written = new Set()
  let conversation = null
  let turn = null
  let queue = Promise.resolve()

  // Handlers run one at a time and in order. None may fail, which would fail the agent's turn.
  const inOrder = (work) => (queue = queue.then(work).catch(() => {}))

  // The session that a subagent's session belongs to, or else that session itself.
  async function rootOf(id) {
    if (!roots.has(id)) {
      const parent = (await client.session.get({ path: { id } })).data?.parentID
      roots.set(id, parent ? await rootOf(parent) : id)
    }
    return roots.get(id)
  }

  const transcriptOf = (root) => `${SETUP.transcripts}/${root}.jsonl`

  function write(root, record, once) {
    if (once && written.has(once)) return
    if (once) written.add(once)
    const line = JSON.stringify({ version: 1, timestamp: new Date().toISOString(), ...record })
    try {
      mkdirSync(SETUP.transcripts, { recursive: true, mode: 0o700 })
      appendFileSync(transcriptOf(root), `${line}\n`, { mode: 0o600 })
    } catch {
      // With a full disk, the events must still be reported.
    }
  }

  function report(name, root, details = {}) {
    const event = { hook_event_name: name, session_id: root, transcript_path: transcriptOf(root) }
    return new Promise((done) => {
      const hook = spawn(SETUP.hook, [name], { stdio: ["pipe", "ignore", "ignore"] })
      hook.on("error", done).on("close", done)
      hook.stdin.on("error", () => {}).end(JSON.stringify({ ...event, ...details }))
    })
  }

  async function beginTurn(root, prompt) {
    if (conversation !== root) await report("SessionStart", (conversation = root))
    turn = { reply: null, failure: null }
    await report("UserPromptSubmit", root, { prompt })
  }

  async function endTurn(root) {
    const { reply, failure } = turn
    turn = null
    if (!failure) return report("Stop", root, { last_assistant_message: reply })
    write(root, { type: "error", text: failure.message })
    await report("StopFailure", root, { error: failure.kind, last_assistant_message: failure.message })
  }

  async function onStatus(root, status) {
    if (status.type === "busy" && !turn) await beginTurn(root, "")
    if (status.type === "idle" && turn) await endTurn(root)
    if (status.type === "retry" && turn && status.next - Date.now() > LONGEST_RETRY_MS) {
      const seconds = Math.ceil((status.next - Date.now()) / 1000)
      turn.failure = { kind: "rate_limit", message: `${status.message} (retry in ${seconds} s)` }
      client.session.abort({ path: { id: root } }).catch(() => {})
    }
  }

  function onError(root, { name, data }) {
    if (turn.failure || name === "ContextOverflowError") return // It compacts, and goes on.
    if (name === "MessageAbortedError") {
      return write(root, { type: "notice", text: "the turn was interrupted" })
    }
    turn.failure = { kind: `${name} ${data?.statusCode ?? ""}`.toLowerCase(), message: data?.message ?? name }
  }

  function onPart(root, part) {
    const { id, state } = part
    if (part.type === "step-finish") {
      const { tokens, cost } = part
      write(root, { type: "usage", id, model: models.get(part.sessionID), tokens, cost }, id)
    } else if (part.sessionID !== root) {
      return
    } else if (part.type === "text" && part.time?.end && !part.synthetic && part.text) {
      if (turn) turn.reply = part.text
      write(root, { type: "agent", text: part.text }, id)
    } else if (part.type === "tool" && state.status !== "pending" && !state.time?.compacted) {
      write(root, { type: "tool_call", id, tool: part.tool, input: state.input }, id)
      if (state.status === "running") return
      write(root, { type: "tool_result", id, text: state.output ?? state.error }, `${id} result`)
    }
  }

  async function onEvent({ type, properties }) {
    const { sessionID: id, info, part } = properties
    if (!id || !/^(session\.(status|error|compacted)|message(\.part)?\.updated|.*\.asked)$/.test(type)) return
    const root = await rootOf(id)
    if (type === "message.updated" && info.modelID) models.set(id, info.modelID)
    if (type === "message.part.updated") onPart(root, part)
    if (type === "question.asked") {
      await report("PermissionRequest", root, { tool_name: "AskUserQuestion", tool_input: properties })
    }
    if (type === "permission.asked" && SETUP.asks) {
      const command = properties.metadata?.command ?? properties.patterns.join(", ")
      await report("PermissionRequest", root, { tool_name: properties.permission, tool_input: { command } })
    }
    if (id !== root) return
    if (type === "session.status") await onStatus(root, properties.status)
    if (type === "session.error" && turn && properties.error) onError(root, properties.error)
    if (type === "session.compacted") write(root, { type: "notice", text: "the conversation was compacted" })
  }

  return {
    // The last rule that matches decides, so ours go before those in the user's own settings.
    config: async (config) => {
      if (!SETUP.asks) return
      const asRules = (given) => (typeof given === "string" ? { "*": given } : (given ?? {}))
      const permission = (config.permission = asRules(config.permission))
      const theirs = { ...asRules(permission["*"]), ...asRules(permission.bash) }
      if (theirs["*"] === "deny") return
      const ours = SETUP.allowed.filter((rule) => !(rule in theirs)).map((rule) => [rule, "allow"])
      permission.bash = { "*": "ask", ...Object.fromEntries(ours), ...theirs }
    },
    event: async ({ event }) => void inOrder(() => onEvent(event)),
    "chat.message": ({ sessionID: id }, { parts }) =>
      inOrder(async () => {
        if ((await rootOf(id)) !== id) return
        const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
        const text = typed.map((part) => part.text).join("\n")
        await beginTurn(id, text)
        write(id, { type: "user", text })
      }),
    // It returns once no message is being typed, so that a new dialog does not hide the input box.
    "tool.execute.before": ({ sessionID: id }) => report("PreToolUse", id),
  }
}
