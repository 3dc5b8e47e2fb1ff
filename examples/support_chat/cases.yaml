# With `--scripted`, these replies stand in for the model. They come in this order, whatever you type after the first
# message, and they assume that you confirm. `stead eval` plays the first run, which ends with the second reply.
- name: where-is-my-order
  goal: Where is my order A-17?
  tenant: acme
  user: ann
  untrusted: true
  replies:
    - calls: [{ tool: get_order, arguments: { order_id: A-17 } }]
    - say: Your kettle has not left our warehouse yet. We ship within two working days, so you should have it by the end of the week.
    - calls: [{ tool: cancel_order, arguments: { order_id: A-17 } }]
    - say: Order A-17 is cancelled, and the money is on its way back to your card. Is there anything else I can do for you?
    - say: You are welcome. Have a good day!
