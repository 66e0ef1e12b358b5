import { ReactFlowProvider } from "@xyflow/react";
import { useEffect } from "react";
import { selected } from "./actions";
import { Canvas } from "./Canvas";
import { EditFlow } from "./EditFlow";
import { Inspector } from "./Inspector";
import { Palette } from "./Palette";
import { useCanvas, useFlow } from "./useFlow";

export function FlowPage() {
  const flow = useFlow();
  const editing = useCanvas((canvas) => canvas.editing);
  const arrow = selected(flow, editing ? { type: "arrow", id: editing } : null);
  useEffect(() => () => useCanvas.setState({ selection: null, editing: null }), []);
  return (
    <ReactFlowProvider>
      <Palette flow={flow} />
      <main className="pane">
        <Canvas flow={flow} />
        <Inspector flow={flow} />
      </main>
      {arrow && <EditFlow flow={flow} to={arrow.box} />}
    </ReactFlowProvider>
  );
}
