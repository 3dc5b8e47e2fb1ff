# Model-written replies that stand in for the model of payables.py, so that it runs with no key:
#
#   stead up examples/payables.py --scripted examples/payables_cases.yaml

defaults:
  agent: payables

cases:
  - name: confirmed
    goal: Pay invoice INV-1001.
    replies:
      - calls: {tool: get_invoice, arguments: {invoice_id: INV-1001}}
      - calls: {tool: pay, arguments: {invoice_id: INV-1001}}
      - INV-1001 is paid.

  - name: returned
    goal: Pay invoice INV-1002.
    replies:
      - calls: {tool: get_invoice, arguments: {invoice_id: INV-1002}}
      - calls: {tool: pay, arguments: {invoice_id: INV-1002}}
      - The bank has returned the payment of INV-1002, so it is still unpaid.

  - name: reminder
    goal: The vendor has sent a reminder of invoice INV-1001.
    replies:
      - calls: {tool: get_invoice, arguments: {invoice_id: INV-1001}}
      - INV-1001 has been paid already.

  - name: chase
    goal: "Chase what is overdue: ask each such invoice's vendor to confirm their bank details."
    replies:
      - calls: {tool: list_overdue}
      - calls:
          tool: email_vendor
          arguments: {invoice_id: INV-1002, text: Our payment came back. Please confirm your bank details.}
      - I have written to the vendor of INV-1002.
