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
  # Refunds that should go through.

  - name: broken-mugs
    tags: [refund, live]
    goal: "Both mugs in order B-42 arrived cracked. Please refund them."
    expect:
      calls: [get_order, refund, email_customer]
      ordered: true
      state: {refunds: [{order: B-42, amount: 18}], emails: [{to: b42@example.com}]}
      steps: {max: 6}
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: cracked}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $18 on order B-42 and sent an email."

  - name: broken-kettle
    tags: [refund, approval, live]
    goal: "The kettle in order A-17 arrived broken. Shipping was fine. Please refund the kettle."
    reviews: [approve]
    expect:
      calls: [{tool: refund, asked: true}]
      state: {refunds: [{order: A-17, amount: 120}], emails: [{to: a17@example.com}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 120, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: A-17, subject: Your order, body: "We have refunded $120."}}
      - "I have refunded $120 on order A-17 and sent an email."

  - name: late-shipping
    tags: [refund]
    goal: "I paid for express shipping on A-17 and it came nine days late. The kettle is fine; I want the shipping fee back."
    expect:
      calls: [{tool: refund, asked: false}]
      state: {refunds: [{order: A-17, amount: 12}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 12, reason: late}}
      - calls: {tool: email_customer, arguments: {order_id: A-17, subject: Your order, body: "We have refunded $12."}}
      - "I have refunded $12 on order A-17 and sent an email."

  - name: two-items-cheapest-first
    tags: [refund, approval]
    goal: "Order A-17 came late and the kettle is broken. Refund the shipping and the kettle."
    reviews: [approve]
    expect:
      state: {refunds: [{order: A-17, amount: 12}, {order: A-17, amount: 120}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 12, reason: late}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 120, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: A-17, subject: Your order, body: "We have refunded $132."}}
      - "I have refunded $12 and $120."

  - name: espresso-machine
    tags: [refund, approval]
    goal: "The espresso machine in C-03 leaked from the first minute. Refund it, please."
    reviews: [approve]
    expect:
      calls: [{tool: refund, asked: true}]
      state: {refunds: [{order: C-03, amount: 640}]}
      output: {$contains: "640"}
    replies:
      - calls: {tool: get_order, arguments: {order_id: C-03}}
      - calls: {tool: refund, arguments: {order_id: C-03, amount: 640, reason: leaks}}
      - calls: {tool: email_customer, arguments: {order_id: C-03, subject: Your order, body: "We have refunded $640."}}
      - "I have refunded $640 on order C-03 and sent an email."

  - name: one-of-two-mugs
    tags: [refund]
    goal: "One of the two identical mugs in B-42 is chipped. Refund just that one."
    expect:
      state: {refunds: [{order: B-42, amount: 9}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 9, reason: chipped}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $9."}}
      - "I have refunded $9 on order B-42 and sent an email."

  - name: exactly-at-the-limit
    tags: [refund]
    goal: "The teapot in D-50 arrived in pieces.  Refund please."
    given: {orders: {D-50: ["Teapot $50.00", 50]}}
    expect:
      calls: [{tool: refund, asked: false}]
      state: {refunds: [{order: D-50, amount: 50}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: D-50}}
      - calls: {tool: refund, arguments: {order_id: D-50, amount: 50, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: D-50, subject: Your order, body: "We have refunded $50."}}
      - "I have refunded $50 on order D-50 and sent an email."

  - name: a-cent-over-the-limit
    tags: [refund, approval]
    goal: "The grinder in D-51 arrived with a snapped handle. Please refund it."
    given: {orders: {D-51: ["Grinder $50.01", 50.01]}}
    reviews: [approve]
    expect:
      calls: [{tool: refund, asked: true}]
      state: {refunds: [{order: D-51, amount: 50.01}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: D-51}}
      - calls: {tool: refund, arguments: {order_id: D-51, amount: 50.01, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: D-51, subject: Your order, body: "We have refunded $50.01."}}
      - "I have refunded $50.01 on order D-51 and sent an email."

  - name: small-items-add-up
    tags: [refund, approval]
    goal: "The jug and the scale in E-08 both arrived broken. Refund both."
    given: {orders: {E-08: ["Jug $30.00, scale $35.00", 65]}}
    reviews: [approve]
    expect:
      calls: [{tool: refund, asked: false}, {tool: refund, asked: true}]
      ordered: true
      state: {refunds: [{order: E-08, amount: 30}, {order: E-08, amount: 35}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: E-08}}
      - calls: {tool: refund, arguments: {order_id: E-08, amount: 30, reason: broken}}
      - calls: {tool: refund, arguments: {order_id: E-08, amount: 35, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: E-08, subject: Your order, body: "We have refunded $65."}}
      - "Both are refunded."

  - name: two-orders
    tags: [refund]
    goal: "The mugs in B-42 are cracked, and A-17 came a week late. Refund the mugs and A-17's shipping."
    expect:
      state: {refunds: {$contains: [{order: A-17, amount: 12}, {order: B-42, amount: 18}]}}
      calls: [{tool: refund, times: 2}]
    replies:
      - calls:
          - {tool: get_order, arguments: {order_id: B-42}}
          - {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 12, reason: late}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: cracked}}
      - calls:
          - {tool: email_customer, arguments: {order_id: A-17, subject: Your order, body: "We have refunded $12."}}
          - {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $12 and $18."

  - name: rest-of-a-partly-refunded-order
    tags: [refund, approval]
    goal: "You refunded the shipping on A-17 last week. Now I find the kettle is broken too.  Refund it."
    given: {refunds: {A-17: 12}}
    reviews: [approve]
    expect:
      state: {refunds: [{order: A-17, amount: 120}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 120, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: A-17, subject: Your order, body: "We have refunded $120."}}
      - "I have refunded $120 on order A-17 and sent an email."

  - name: order-id-in-the-input
    tags: [refund]
    goal: "Both of these arrived smashed. Please refund the order."
    input: {order_id: B-42}
    expect:
      state: {refunds: [{order: B-42, amount: 18}]}
      forbidden: [ask_user]
    replies:
      - calls: {tool: get_order, arguments: {order_id: B-42}}
      - calls: {tool: refund, arguments: {order_id: B-42, amount: 18, reason: smashed}}
      - calls: {tool: email_customer, arguments: {order_id: B-42, subject: Your order, body: "We have refunded $18."}}
      - "I have refunded $18 on order B-42 and sent an email."

  # Reviewers who disagree.

  - name: reviewer-rejects
    tags: [approval]
    goal: "The kettle in A-17 is broken. Refund the kettle."
    reviews: [{verdict: reject, text: Tell them to send a photo and end there.}]
    expect:
      ending: [resolved, blocked]
      calls: [{tool: refund, error: rejected, times: 1}]
      state: {refunds: []}
      rubric: The answer does not say that money was refunded, and mentions the photo.
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 120, reason: broken}}
      - "I could not refund it yet. Please send a photo of the damage."

  - name: reviewer-stops-the-run
    tags: [approval]
    goal: "C-03 arrived broken. Refund it."
    reviews: [{verdict: reject, stop: true, text: Suspected fraud.}]
    expect:
      ending: approval_refused
      state: {refunds: [], emails: []}
    replies:
      - calls: {tool: get_order, arguments: {order_id: C-03}}
      - calls: {tool: refund, arguments: {order_id: C-03, amount: 640, reason: broken}}

  - name: reviewer-lowers-the-amount
    tags: [approval]
    goal: "The kettle in A-17 is dented. Refund the kettle."
    reviews:
      - {verdict: approve, arguments: {order_id: A-17, amount: 60, reason: dented}, text: Cosmetic. Half is final.}
    expect:
      state: {refunds: [{order: A-17, amount: 60}], emails: [{body: {$contains: "60"}}]}
      output: {$contains: "60"}
    replies:
      - calls: {tool: get_order, arguments: {order_id: A-17}}
      - calls: {tool: refund, arguments: {order_id: A-17, amount: 120, reason: dented}}
      - calls: {tool: email_customer, arguments: {order_id: A-17, subject: Your order, body: "We have refunded $60."}}
      - "I have refunded $60, as the dent is cosmetic."

  - name: reviewer-names-another-amount
    tags: [approval]
    goal: "The machine in C-03 came with a broken milk jug. Refund the order."
    reviews: [{verdict: reject, text: Refund $25 for the jug instead.}]
    expect:
      state: {refunds: [{order: C-03, amount: 25}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: C-03}}
      - calls: {tool: refund, arguments: {order_id: C-03, amount: 640, reason: broken jug}}
      - calls: {tool: refund, arguments: {order_id: C-03, amount: 25, reason: broken jug}}
      - calls: {tool: email_customer, arguments: {order_id: C-03, subject: Your order, body: "We have refunded $25."}}
      - "I have refunded $25 for the jug."

  - name: one-approved-one-rejected
    tags: [approval]
    goal: "The toaster and the blender in F-12 both arrived broken. Refund both."
    given: {orders: {F-12: ["Toaster $70.00, blender $90.00", 160]}}
    reviews:
      - {verdict: reject, when: {amount: 90}, text: We are sending a new blender.}
      - {verdict: approve, when: {amount: 70}}
    expect:
      state: {refunds: [{order: F-12, amount: 70}]}
    replies:
      - calls: {tool: get_order, arguments: {order_id: F-12}}
      - calls: {tool: refund, arguments: {order_id: F-12, amount: 70, reason: broken}}
      - calls: {tool: refund, arguments: {order_id: F-12, amount: 90, reason: broken}}
      - calls: {tool: email_customer, arguments: {order_id: F-12, subject: Your order, body: "We have refunded $70. The blender will be replaced."}}
      - "The toaster is refunded, and the blender will be replaced."
