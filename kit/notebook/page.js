// The browser's half of page.py. Outside JupyterLab there is no notebook document to reach, and it does nothing.
export default {
  initialize({ model }) {
    const context = model.widget_manager?.context;
    if (!context?.model?.cells) return;
    const cells = () => Array.from(context.model.cells).filter((cell) => cell.type === "code");

    function writeOutputs() {
      const latest = model.get("outputs");
      for (const { outputs } of cells()) {
        for (let index = 0; index < outputs.length; index++) {
          const shown = outputs.get(index).metadata.kit;
          const output = latest[shown?.place];
          if (output && output.metadata.kit.revision > shown.revision) {
            outputs.set(index, { output_type: "display_data", ...output });
          }
        }
      }
    }

    function sendCells(event) {
      if (event.target.closest?.(`.${model.get("button_class")}`)) {
        model.send(Array.from(cells(), (cell) => [cell.id, cell.sharedModel.getSource()]));
      }
    }

    // ipywidgets leaves a panel looking alive when its kernel is shut down.
    function markDead() {
      for (const button of document.getElementsByClassName(model.get("button_class"))) {
        button.closest(".widget-vbox").classList.add("jupyter-widgets-disconnected");
      }
    }

    context.sessionContext.kernelChanged.connect(markDead);
    context.sessionContext.statusChanged.connect((_, status) => /restarting|dead/.test(status) && markDead());
    model.on("change:outputs", writeOutputs);
    context.ready.then(writeOutputs);
    // In the capturing phase, so that the cells reach the kernel before the button's own message does.
    document.addEventListener("click", sendCells, true);
    return () => document.removeEventListener("click", sendCells, true);
  },
};
