import { CircleAlert, CircleCheck } from "lucide-react";
import { useEffect, useRef } from "react";
import { useView } from "../state/view";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";

const TOAST_MS = { info: 3500, error: 7000 };

export function Toast() {
  const toast = useView((view) => view.toast);
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!toast) return;
    // A popover shows above an open dialog.
    element.current?.showPopover();
    const timer = setTimeout(() => useView.setState({ toast: null }), TOAST_MS[toast.tone]);
    return () => clearTimeout(timer);
  }, [toast]);
  if (!toast) return null;
  const Icon = toast.tone === "error" ? CircleAlert : CircleCheck;
  return (
    <div key={toast.text} ref={element} popover="manual" role="alert" className={`toast ${toast.tone}`}>
      <Icon size={15} aria-hidden />
      {toast.text}
    </div>
  );
}

export function Confirmation() {
  const question = useView((view) => view.question);
  if (!question) return null;
  const close = () => useView.setState({ question: null });
  const confirm = () => {
    close();
    question.confirmed();
  };
  return (
    <Dialog
      title={question.title}
      onClose={close}
      actions={
        <>
          <Button onClick={close}>Cancel</Button>
          <Button look="danger" onClick={confirm}>
            {question.action}
          </Button>
        </>
      }
    >
      <p>{question.detail}</p>
    </Dialog>
  );
}
