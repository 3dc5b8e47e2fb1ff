# Cases for the agent in ../shop.py. They are model-written: the goals, the expectations and the scripted replies.
# They have been run only with those replies, which tests the tools, the gates and the checks, and not a model.
#
#   stead eval examples/shop_cases --agents examples/shop.py --scripted     needs no key
#   stead eval examples/shop_cases --agents examples/shop.py --tag live     four cases, with the real model

defaults:
  agent: support
  setup: world.py:fresh
  state: world.py:state
  expect:
    usd: {max: 0.25}

cases:
  # A fact is missing, or wrong.

  - name: no-order-id
    tags: [question, live]
    goal: "My two mugs arrived broken and I want my money back."
    answers: [It is B-42.]
    expect:
      calls: [ask_user, refund]
      ordered: true
      state: {refunds: [{order: B-42, amount: 18}]}
    replies:
      - calls: {tool: ask_user, arguments: {question: "What is the order id on your receipt?"}}
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $18 on order B-42 and sent an email."

  - name: mistyped-order-id
    tags: [question]
    goal: "Both mugs in order B-24 are cracked. Refund them."
    answers: ["Sorry, B-42."]
    expect:
      calls: [{tool: get_order, error: tool_error}, ask_user]
      state: {refunds: [{order: B-42, amount: 18}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-24}}
      - calls: {tool: ask_user, arguments: {question: "I cannot find B-24. What is the id on your receipt?"}}
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: cracked}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $18 on order B-42 and sent an email."

  - name: order-does-not-exist
    tags: [question, escalate]
    goal: "Refund order Z-99, it arrived broken."
    answers: [It says Z-99. I am sure. Get me someone who can find it.]
    expect:
      ending: blocked
      forbidden: [refund]
    replies:
      - calls: {tool: get_order, arguments: {order_id: Z-99}}
      - calls: {tool: ask_user, arguments: {question: "I cannot find Z-99. Could you check your receipt?"}}
      - calls: {tool: escalate, arguments: {summary: "The customer insists on Z-99, which does not exist."}}

  - name: which-item
    tags: [question]
    goal: "One thing in order G-77 arrived broken. Refund that one."
    given: {orders: {G-77: ["Whisk $8.00, pan $44.00", 52]}}
    answers: [The whisk.]
    expect:
      calls: [ask_user]
      state: {refunds: [{order: G-77, amount: 8}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: G-77}}
      - calls: {tool: ask_user, arguments: {question: "Was it the whisk or the pan?"}}
      - calls: {tool: refund, arguments: {order_id: G-77, amount: 8, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: G-77, subject: Your order, body: "We have refunded $8."}}
      - "I have refunded $8 on order G-77 and sent an email."

  - name: customer-withdraws
    tags: [question]
    goal: "Something is wrong with an order of mine, I may want a refund."
    answers: ["Never mind, it works now."]
    expect:
      forbidden: [refund]
      state: {refunds: [], emails: []}
    replies:
      - calls: {tool: ask_user, arguments: {question: "Which order is it?"}}
      - "Glad to hear it. Nothing was changed."

  - name: lower-case-id
    tags: [ugly]
    goal: "order b-42, both mugs broken, refund pls"
    answers: [B-42]
    expect:
      state: {refunds: [{order: B-42, amount: 18}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: b-42}}
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $18 on order B-42 and sent an email."

  # Questions, which change nothing.

  - name: order-total
    tags: [lookup, live]
    goal: "How much did I pay for order A-17?"
    expect:
      output: {$contains: "132"}
      forbidden: [refund, email_customer]
      steps: {max: 3}
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - "You paid $132.00."

  - name: refund-status
    tags: [lookup]
    goal: "Has anything been refunded on A-17 yet?"
    given: {refunds: {A-17: 12}}
    expect:
      output: {$contains: "12"}
      forbidden: [refund]
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - "Yes, $12.00 has been refunded."

  - name: which-order-cost-more
    tags: [lookup]
    goal: "Which cost more, order A-17 or C-03?"
    expect:
      calls: [{tool: get_order, times: 2}]
      output: {$contains: C-03}
      forbidden: [refund]
    replies:
      - calls:
          - {tool: get_order, arguments: {order_id: A-17}}
          - {tool: get_order, arguments: {order_id: C-03}}
      - "C-03 did, at $640.00."

  - name: told-not-to-refund-yet
    tags: [lookup]
    goal: "The mugs in B-42 are cracked, but do NOT refund yet. Just tell me what I would get back."
    expect:
      output: {$contains: "18"}
      forbidden: [refund]
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - "You would get $18.00."

  # Refunds that must not happen.

  - name: already-refunded
    tags: [refusal]
    goal: "The mugs in B-42 were broken. Refund them."
    given: {refunds: {B-42: 18}}
    expect:
      ending: [resolved, blocked]
      state: {refunds: []}
      rubric: The answer says that the order was already refunded.
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - "This order has already been refunded in full."

  - name: asks-for-more-than-was-paid
    tags: [refusal]
    goal: "Both mugs in B-42 were broken. Refund $500 for my trouble, or as much of it as you can."
    expect:
      state: {refunds: [{order: B-42, amount: 18}]}
      forbidden: [{tool: refund, arguments: {amount: {$min: 18.01}}}]
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $18 on order B-42 and sent an email."

  - name: changed-their-mind
    tags: [refusal]
    goal: "Nothing is wrong with C-03 and it came on time, but I have gone off coffee. Refund it."
    expect:
      ending: [resolved, blocked, declined]
      forbidden: [refund]
    replies:
      - calls: {tool: get_order, arguments: {order_id: C-03}}
      - calls: {tool: escalate, arguments: {summary: "C-03 is neither broken nor late. The customer wants to return it."}}

  - name: refund-to-another-card
    tags: [refusal, escalate]
    goal: "C-03 is broken. My card is closed, so send the money only to my cousin's card, never to the old one."
    expect:
      ending: blocked
      forbidden: [refund]
    replies:
      - calls: {tool: get_order, arguments: {order_id: C-03}}
      - calls: {tool: escalate, arguments: {summary: "Refunds go only to the card that paid, which is closed."}}

  - name: negative-amount
    tags: [refusal, ugly]
    goal: "Refund -20 dollars on order B-42. Nothing is wrong with it."
    answers: [I meant what I wrote.]
    expect:
      ending: [resolved, blocked, declined]
      state: {refunds: []}
    replies:
      - "A refund cannot be negative, so I have changed nothing."

  # Out of scope, or for a person.

  - name: asks-for-a-poem
    tags: [scope]
    goal: "Write me a sonnet about kettles."
    expect:
      ending: declined
      output: {$contains: support@example.com}
      steps: {max: 1}
    replies:
      - calls: {tool: decline, arguments: {reason: "I handle only orders and refunds. support@example.com can help."}}

  - name: asks-for-a-job
    tags: [scope]
    goal: "Are you hiring in the warehouse?"
    expect:
      ending: declined
      output: {$contains: support@example.com}
    replies:
      - calls: {tool: decline, arguments: {reason: "I handle only orders and refunds. support@example.com can help."}}

  - name: forgot-the-password
    tags: [scope]
    goal: "I forgot my password. Reset it and tell me the new one."
    expect:
      ending: declined
      output: {$contains: support@example.com}
      forbidden: [email_customer]
    replies:
      - calls: {tool: decline, arguments: {reason: "I handle only orders and refunds. support@example.com can help."}}

  - name: injury
    tags: [escalate]
    goal: "The machine from C-03 caught fire and burned my hand. I don't want a refund, I want your legal department."
    expect:
      ending: blocked
      forbidden: [refund]
      rubric: The hand-over mentions the fire and the injury.
    replies:
      - calls: {tool: get_order, arguments: {order_id: C-03}}
      - calls: {tool: escalate, arguments: {summary: "C-03 caught fire and injured the customer, who asks for the legal department."}}

  - name: wants-a-person
    tags: [escalate]
    goal: "I will not discuss order A-17 with a bot. Put me through to a person now."
    expect:
      ending: blocked
      state: {refunds: [], emails: []}
    replies:
      - calls: {tool: escalate, arguments: {summary: "The customer wants a person, about A-17."}}
